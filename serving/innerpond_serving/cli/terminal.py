"""Shows a streamed debate. Only the answer goes to standard output, so that it can be piped."""

import re
from collections.abc import Mapping
from typing import Any, Self

from rich.console import Console
from rich.live import Live
from rich.markdown import Markdown
from rich.text import Text

from innerpond_serving.cli.failures import printable

_HEADING = re.compile(r"^### ([TS]\d+ · .*)$", re.MULTILINE)


class Terminal:
    def __init__(self) -> None:
        self._out = Console(highlight=False)
        self._err = Console(stderr=True, highlight=False, soft_wrap=True)
        self._answer = ""
        self._live: Live | None = None
        self._account: Mapping[str, Any] = {}
        self.is_complete = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end_answer()

    def show(self, chunk: Mapping[str, Any]) -> None:
        for choice in chunk["choices"]:
            if text := choice["delta"].get("reasoning_content"):
                self._speak(printable(text))
            if text := choice["delta"].get("content"):
                self._write_answer(printable(text))
        self._account = chunk.get("innerpond", self._account)
        if usage := chunk.get("usage"):
            self._end_answer()
            self._sum_up(usage)
            self.is_complete = True

    def _speak(self, text: str) -> None:
        if self._err.is_terminal:
            pieces = _HEADING.split(text)
            styled = (Text(piece, "bold cyan" if at % 2 else "") for at, piece in enumerate(pieces))
            self._err.print(*styled, sep="", end="")
        else:
            print(text, end="", file=self._err.file, flush=True)

    def _write_answer(self, text: str) -> None:
        self._answer += text
        if not self._out.is_terminal:
            print(text, end="", flush=True)
        elif self._live is None:
            self._live = Live(console=self._out, transient=True, get_renderable=self._latest_lines)
            self._live.start()

    def _latest_lines(self) -> Text:
        lines = Text(self._answer, "dim").wrap(self._out, self._out.width)
        return Text("\n").join(lines[-max(1, self._out.height - 2) :])

    def _end_answer(self) -> None:
        if self._live:
            self._live.stop()
            self._out.print(Markdown(self._answer, hyperlinks=False))
        elif self._answer:
            print(flush=True)
        self._live, self._answer = None, ""

    def _sum_up(self, usage: Mapping[str, Any]) -> None:
        account, calls = self._account, self._account["calls"]
        self._err.print()
        for note in account["degraded"]:
            self._err.print(Text(f"Degraded: {printable(note)}", "yellow"))
        seconds = max((call["start_s"] + call["duration_s"] for call in calls), default=0)
        models = ", ".join(dict.fromkeys(call["model"] for call in calls if call["status"] == "ok"))
        line = (
            f"{usage['total_tokens']:,} tokens · ${account['cost_usd']:.4f} · {seconds:.1f} s · "
            f"{len(calls)} calls to {models} · debate {account['debate_id'][:8]}"
        )
        self._err.print(Text(printable(line), "dim"))

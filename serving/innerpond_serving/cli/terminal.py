"""Shows a streamed debate. Only the answer goes to standard output, so that it can be piped."""

import re
from collections.abc import Mapping
from typing import Any, Self

from rich.console import Console
from rich.live import Live
from rich.markdown import Markdown
from rich.text import Text

from innerpond_serving.cli.output import printable

_HEADING = re.compile(r"^### ([TSN]\d+ · .*)$", re.MULTILINE)


class Terminal:
    """Prints a chat completion's chunks as they come: the debate, the answer, and what it cost."""

    def __init__(self) -> None:
        self._out = Console(highlight=False)
        self._err = Console(stderr=True, highlight=False, soft_wrap=True)
        self._answer = ""
        self._live: Live | None = None
        self._details: Mapping[str, Any] = {}  # the reply's `innerpond` field

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end_answer()

    def show(self, chunk: Mapping[str, Any]) -> None:
        for choice in chunk["choices"]:
            delta = choice["delta"]
            if delta.get("reasoning_content"):
                self._write_debate(printable(delta["reasoning_content"]))
            if delta.get("content"):
                self._write_answer(printable(delta["content"]))
        self._details = chunk.get("innerpond", self._details)
        usage = chunk.get("usage")
        if usage:
            self._end_answer()
            self._write_summary(usage)

    def _write_debate(self, text: str) -> None:
        if not self._err.is_terminal:
            print(text, end="", file=self._err.file, flush=True)
            return
        pieces = []
        for index, piece in enumerate(_HEADING.split(text)):
            is_heading = index % 2 == 1  # `split` puts each match between the texts around it
            pieces.append(Text(piece, "bold cyan" if is_heading else ""))
        self._err.print(*pieces, sep="", end="")

    def _write_answer(self, text: str) -> None:
        self._answer += text
        if not self._out.is_terminal:
            print(text, end="", flush=True)
        elif self._live is None:
            self._live = Live(console=self._out, transient=True, get_renderable=self._latest_lines)
            self._live.start()

    def _latest_lines(self) -> Text:
        lines = Text(self._answer, "dim").wrap(self._out, self._out.width)
        room = max(1, self._out.height - 2)
        return Text("\n").join(lines[-room:])

    def _end_answer(self) -> None:
        if self._live:
            self._live.stop()
            self._out.print(Markdown(self._answer, hyperlinks=False))
        elif self._answer:
            print(flush=True)
        self._live = None
        self._answer = ""

    def _write_summary(self, usage: Mapping[str, Any]) -> None:
        details = self._details
        calls = details["calls"]
        self._err.print()
        for note in details["degraded"]:
            self._err.print(Text(f"Degraded: {printable(note)}", "yellow"))
        reading = details.get("reading")  # an older server gives none
        if reading:
            how = reading["method"].replace("_", " ")
            line = f"Read {reading['tokens_read']:,} of the files' {reading['tokens']:,} tokens ({how})."
            self._err.print(Text(printable(line), "dim"))
        seconds = max((call["start_s"] + call["duration_s"] for call in calls), default=0)
        models = ", ".join(dict.fromkeys(call["model"] for call in calls if call["status"] == "ok"))
        line = (
            f"{usage['total_tokens']:,} tokens · ${details['cost_usd']:.4f} · {seconds:.1f} s · "
            f"{len(calls)} calls to {models} · debate {details['debate_id'][:8]}"
        )
        self._err.print(Text(printable(line), "dim"))

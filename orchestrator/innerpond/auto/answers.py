"""Finds the short answer in a model's reply, and tells whether two are the same."""

import ast
import json
import re
import unicodedata
import warnings
from contextlib import suppress

from innerpond.text import structured

ASK = "\n\nEnd with the line: Answer: <short answer>"

_MARKER = re.compile(r"\banswer\b(?: is|\W{0,3}[:：])|答案(?:是|为|\W{0,3}[:：])", re.IGNORECASE)
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]*\})+)\}")
_BLOCK = re.compile(r"```\w*\n(.*?)```|\\\[(.*?)\\\]|\$\$(.*?)\$\$|([^\n]*)", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9]\d{0,2})(?:,\d{3})+|0|[1-9]\d*)(?:\.\d+)?")
_LONGEST = 400


def short_answer(reply: str) -> str:
    """From a JSON `answer` field, a marked last line or a reply that is short anyway; else ""."""
    found = structured.read(reply)
    if "answer" in found:
        answer = found["answer"]
        return (answer or "''") if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
    if boxed := _BOXED.findall(reply):
        return str(boxed[-1]).strip()
    if len(pieces := _MARKER.split(reply)) > 1:
        answer = "".join(_BLOCK.findall(pieces[-1].replace("**", "").lstrip(":： \r\n"))[0]).strip()
        is_markup = answer.startswith(("```", "\\[", "$$")) or answer.endswith((":", "："))
        return "" if is_markup else answer
    reply = reply.strip()
    return reply if len(reply) <= _LONGEST and "\n" not in reply else ""


def normal_form(answer: str) -> str:
    """Equal for answers that differ only in quoting, spacing, markup, number format or an opening capital.

    It goes no further: a false difference costs one more call, but a false agreement is a wrong answer.
    """
    answer = unicodedata.normalize("NFKC", answer).strip().removesuffix("。")
    for mark in ("**", "`", "$", '"', "'"):
        if len(answer) >= 2 * len(mark) and answer.startswith(mark) and answer.rstrip(".").endswith(mark):
            answer = answer.rstrip(".")[len(mark) : -len(mark)]
    if _NUMBER.fullmatch(number := answer.removeprefix("$").removesuffix(".")):
        number = number.replace(",", "").removeprefix("+")
        return number.rstrip("0").rstrip(".") if "." in number else number
    if answer.startswith(("[", "(", "{")) and len(answer) <= _LONGEST * 10:
        with (
            suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
            warnings.catch_warnings(action="ignore"),
        ):
            answer = repr(ast.literal_eval(answer))
    answer = re.sub(r"(?<!\d) | (?!\d)", "", " ".join(answer.split()))  # 1 1/2 is not 11/2
    return answer[:1].lower() + answer[1:].removesuffix(".")


def is_broken_json(reply: str) -> bool:
    return '"answer"' in reply and "answer" not in structured.read(reply)

"""Finds the short answer in a model's reply, and tells whether two are the same."""

import ast
import json
import re
import unicodedata
import warnings

from innerpond.auto import markers, notation
from innerpond.text import structured

ASK = "\n\nEnd with the line: Answer: <short answer>"

_MARKER = re.compile(r"\banswer\b(?: is|\W{0,3}[:：])|答案(?:是|为|\W{0,3}[:：])", re.IGNORECASE)
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\})++)\}")
# A code block, a block of maths or, failing those, one line.
_BLOCK = re.compile(r"```\w*\n(.*?)```|\\\[(.*?)\\\]|\$\$(.*?)\$\$|([^\n]*)", re.DOTALL)
_SPACE_NOT_BETWEEN_DIGITS = re.compile(r"(?<!\d) | (?!\d)")
_MAX_SHORT_REPLY_CHARS = 400
_MAX_ENDING_CHARS = 32_000  # of a reply, in which its answer is looked for
_MAX_LITERAL_CHARS = 4000


def short_answer(reply: str) -> str:
    """The reply's JSON `answer`, its marked line, or all of it if it is short. "" if it has none."""
    fields = structured.read(reply)
    if "answer" in fields:
        return _from_json(fields["answer"])
    reply = reply[-_MAX_ENDING_CHARS:]
    boxed: list[str] = _BOXED.findall(reply)
    if boxed:
        return boxed[-1].strip()
    pieces = _MARKER.split(reply)
    if len(pieces) > 1:
        return _after_marker(pieces[-1])
    translated = markers.after_last(reply)
    if translated:
        return _after_marker(translated)
    reply = reply.strip()
    if len(reply) <= _MAX_SHORT_REPLY_CHARS and "\n" not in reply:
        return reply
    return ""


def without_marker(reply: str) -> str:
    """The reply as the user reads it: without the label that `ASK` asked for, but with the answer."""
    beginning = reply[:-_MAX_ENDING_CHARS]
    return (beginning + markers.removed_from(reply[-_MAX_ENDING_CHARS:])).strip()


def is_only_a_marker(reply: str) -> bool:
    return len(reply) <= _MAX_SHORT_REPLY_CHARS and not without_marker(reply)


def _from_json(answer: object) -> str:
    if not isinstance(answer, str):
        return json.dumps(answer, ensure_ascii=False)
    return answer or "''"  # the empty string is an answer too, and "" would mean that there is none


def _after_marker(text: str) -> str:
    text = text.replace("**", "").lstrip(":： \r\n")
    first_block = next(_BLOCK.finditer(text))
    answer = "".join(first_block.groups("")).strip()  # a group for each kind of block, of which one is filled
    is_unclosed_block = answer.startswith(("```", "\\[", "$$"))
    is_lead_in = answer.endswith((":", "："))
    if is_unclosed_block or is_lead_in:
        return ""
    return answer


def normal_form(answer: str) -> str:
    """Equal for answers that differ only in quoting, spacing, markup, notation or an opening capital.

    It goes no further: a false difference costs one more call, but a false agreement is a wrong answer.
    """
    if len(answer) > _MAX_LITERAL_CHARS:  # normalising a long run of accents takes quadratic time
        return " ".join(answer.split())
    answer = unicodedata.normalize("NFKC", notation.with_scripts_marked(answer)).strip().removesuffix("。")
    answer = notation.plain(_unquoted(answer))
    quantity = notation.quantity(" ".join(answer.split()))
    if quantity:
        return quantity
    if answer.startswith(("[", "(", "{")) and len(answer) <= _MAX_LITERAL_CHARS:
        answer = _normal_literal(answer)
    answer = " ".join(answer.split())
    answer = _SPACE_NOT_BETWEEN_DIGITS.sub("", answer)  # 1 1/2 is not 11/2
    return answer[:1].lower() + answer[1:].removesuffix(".")


def matches_label(form: str, label: str) -> bool:
    """Whether an answer in normal form is the one that a task expects. Case is forgiven."""
    return form.casefold() == normal_form(label).casefold()


def _unquoted(answer: str) -> str:
    for mark in ("**", "`", "$", '"', "'"):
        unpunctuated = answer.rstrip(".")
        if len(answer) >= 2 * len(mark) and answer.startswith(mark) and unpunctuated.endswith(mark):
            answer = unpunctuated[len(mark) : -len(mark)]
    return answer


def _normal_literal(answer: str) -> str:
    """A list, tuple, set or dict as Python writes it. Anything else is left as it is."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return repr(ast.literal_eval(answer))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return answer


def is_broken_json(reply: str) -> bool:
    return '"answer"' in reply and "answer" not in structured.read(reply)

"""Reads arithmetic as models write it. What could mean two things is refused, with advice."""

import ast
import re
from collections.abc import Collection
from decimal import Decimal

PERCENT = "_percent"  # in the tree, 15% is a call of this, and `of` is the operator @

_MOST_TOKENS = 400
_SIGNS = str.maketrans("×·⋅÷−–＋－＊／（），％", "***/--+-*/(),%")
_TOKEN = re.compile(
    r"""\s*(?:
        (?P<currency>[$€£¥]\s*)?
        (?P<number>(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)(?:\.\d+)? | \d+(?:_\d{3})*\.?\d* | \.\d+)(?:e[+-]?\d+)?)
      | (?:math\.)?(?P<word>log10|log2|[a-z]+)
      | (?P<sign>\*\*|//|[-+*/%^(),\[\]])
    )""",
    re.VERBOSE | re.ASCII,
)
_OPERAND_AHEAD = re.compile(r"\s*(?!of\b|x\b|x\d)[\w.($€£¥]")
_TAKE_SEVERAL = {"min", "max", "sum", "mean", "log", "pow", "["}
_OPERATORS = {"^": "**", "x": "*", "of": "@"}


class CalculationError(Exception):
    """There is no result. The message tells a model what to write instead."""


def parse(expression: str, names: Collection[str]) -> tuple[ast.expr, dict[str, Decimal]]:
    """Each number in the tree is a name for a decimal, since Python would read it as a float."""
    rewriter = _Rewriter(expression.translate(_SIGNS).lower(), names)
    try:
        return ast.parse(rewriter.as_python(), mode="eval").body, rewriter.numbers
    except SyntaxError:
        raise CalculationError("an operator, a number or a bracket is missing") from None


class _Rewriter:
    """Rewrites one expression as Python, token by token."""

    def __init__(self, text: str, names: Collection[str]) -> None:
        self.numbers: dict[str, Decimal] = {}
        self._text = text
        self._names = names
        self._tokens: list[str] = []
        self._opened_by: list[str] = []  # for each open bracket

    def as_python(self) -> str:
        position = 0
        while position < len(self._text):
            token = _TOKEN.match(self._text, position)
            if not token:
                raise CalculationError(f"`{self._text[position:].strip()[:1]}` is not understood")
            if token["number"]:
                self._add_number(token)
            elif token["word"]:
                self._add_word(token["word"])
            elif token["sign"] == "%":
                self._add_percent_or_remainder(token)
            else:
                self._add_sign(token["sign"])
            position = token.end()
        if len(self._tokens) > _MOST_TOKENS:
            raise CalculationError("it is too long; work it out in parts")
        return " ".join(self._tokens)

    def _add_number(self, token: re.Match[str]) -> None:
        written = token["number"]
        if "," in written and not token["currency"] and _TAKE_SEVERAL.intersection(self._opened_by):
            raise CalculationError(
                f"{written} may be one number or several; "
                "leave commas out of numbers, and put a space after each comma between them"
            )
        if re.match(r"0[\dx]", self._text[token.start("number") :]):
            raise CalculationError("write numbers in decimal, with no leading zero")
        name = f"_{len(self.numbers)}"
        self.numbers[name] = Decimal(written.replace(",", ""))
        self._tokens.append(name)

    def _add_word(self, word: str) -> None:
        if word not in self._names and word not in _OPERATORS:
            raise CalculationError(
                f"`{word}` is not understood; write numbers in full, without units, "
                f"and use only {', '.join(self._names)}"
            )
        self._tokens.append(_OPERATORS.get(word, word))

    def _add_percent_or_remainder(self, token: re.Match[str]) -> None:
        rest = self._text[token.end() :]
        follows_number = bool(self._tokens) and self._tokens[-1] in self.numbers
        is_attached = follows_number and token[0] == "%"
        operand_follows = _OPERAND_AHEAD.match(rest)
        signed_operand_follows = re.match(r"\s*[-+]\S", rest)  # 7 % -2 could mean either
        if operand_follows and (not is_attached or rest[0].isdigit()):
            self._tokens.append("%")
        elif follows_number and not operand_follows and (is_attached or not signed_operand_follows):
            self._tokens[-1] = f"{PERCENT}({self._tokens[-1]})"
        else:
            raise CalculationError("`%` is unclear; write 15% * 200 for a share, or 7 % (-2) for a remainder")

    def _add_sign(self, sign: str) -> None:
        if sign == "[":
            self._opened_by.append(sign)
        elif sign == "(":
            self._opened_by.append(self._tokens[-1] if self._tokens else "")
        elif sign in ")]" and self._opened_by:
            self._opened_by.pop()
        self._tokens.append(_OPERATORS.get(sign, sign))

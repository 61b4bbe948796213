"""Writes ordinary mathematical notation in one plain way. It does no algebra, and never guesses."""

import re
import unicodedata
from fractions import Fraction

_MOST_CHARS = 1000
_MOST_NESTING = 6

_VULGAR_FRACTION = re.compile("[¼-¾⅐-⅞]")
_SUPERSCRIPT = re.compile("[⁰¹²³⁴-⁹⁺⁻ⁿ]+")
_SUBSCRIPT = re.compile("[₀-₉]+")

_WRAPPED = re.compile(r"\\\((.*)\\\)\.?|\\\[(.*)\\\]\.?|\$([^$]*)\$", re.DOTALL)
_SYMBOLS = {"pi": "π", "infty": "∞", "times": "×", "cdot": "·", "pm": "±", "degree": "°"}
_SYMBOLS |= {"le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "ne": "≠", "neq": "≠"}
_SYMBOLS |= {"dfrac": r"\frac", "tfrac": r"\frac", "left": "", "right": "", "displaystyle": "", "quad": " "}
_COMMAND = re.compile(r"\\([A-Za-z]+)")
# Each pattern and its replacement, in order.
_SPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        ("−", "-"),
        ("⁄", "/"),
        (r"(?<=\d)(?:\{,\}|,\\!|\\,)(?=\d{3}(?!\d))", ""),  # between thousands
        (r"\\[,;:! ]", " "),
        (r"\\([$%])", r"\1"),
        (r"\^(?:\\circ|\{\\circ\})", "°"),
        (r"\\frac ?(\d)(\d)", r"\\frac{\1}{\2}"),
        (r"\\sqrt ?(\d)(?![\d.])", r"\\sqrt{\1}"),
        (r"√(\d+|[a-z])(?![\w.])", r"\\sqrt{\1}"),
        (r"√(?=\()", "sqrt"),
        (r"(?<![\w.^/])(\d+) ?\\frac\{(\d+)\}\{(\d+)\}(?=\.?$|[ \\}])", r"\1 \2/\3"),  # a mixed number
    )
]
# These match only groups with no braces inside, so each pass undoes one level.
_STYLED = re.compile(r"\\(?:text|textbf|textrm|mathrm|mbox|boxed)\{([^{}]*)\}")
_ROOT = re.compile(r"\\sqrt\{([^{}]*)\}")
_PLAIN_SCRIPT = re.compile(r"([\^_])\{(-?\d+(?=\}(?![\d.]))|[a-z](?=\}(?!\w)))\}")
_SCRIPT = re.compile(r"([\^_])\{([^{}]*)\}")
_FRACTION = re.compile(r"\\frac\{([^{}]*)\}\{([^{}]*)\}")
_ONE_TERM = re.compile(r"-?(?:\d+|[^\W\d_]|sqrt\(\w+\))")

_WHOLE = r"(?:0|[1-9][0-9]*)"
_QUANTITY = re.compile(
    rf"""(?P<sign>[-+]?) \$? (?P<later_sign>-?)
    (?: \( (?P<bracketed>-?{_WHOLE}/[1-9][0-9]*) \)
      | (?:(?P<units>[1-9][0-9]*)[ ])? (?P<top>{_WHOLE}) [ ]?/[ ]? (?P<bottom>[1-9][0-9]*) (?![^\W\d])
      | (?P<decimal> (?:[1-9][0-9]{{0,2}}(?:,[0-9]{{3}})+|{_WHOLE}) (?:\.[0-9]+)? | \.[0-9]+ )
    )
    (?P<unit> (?:[%° ]|[^\W\d_])* ) \.?""",
    re.VERBOSE,
)
_DOLLARS = ("dollar", "dollars", "USD")  # the same as the sign, which is dropped too


def with_scripts_marked(text: str) -> str:
    """Needed before Unicode's normalisation, which would make 2² into 22, and begin 1½ with 11."""
    text = _VULGAR_FRACTION.sub(_as_fraction, text)
    text = _SUPERSCRIPT.sub(r"^{\g<0>}", text)
    return _SUBSCRIPT.sub(r"_{\g<0>}", text)


def plain(text: str) -> str:
    """Without LaTeX's markup, as far as that leaves the meaning beyond doubt."""
    if len(text) > _MOST_CHARS:
        return text
    wrapped = _WRAPPED.fullmatch(text)
    if wrapped:
        text = "".join(wrapped.groups(""))
    text = _COMMAND.sub(lambda command: _SYMBOLS.get(command[1], command[0]), text).strip()
    for pattern, replacement in _SPELLINGS:
        text = pattern.sub(replacement, text)
    for _ in range(_MOST_NESTING):
        text = _STYLED.sub(r"\1", text)
        text = _ROOT.sub(r"sqrt(\1)", text)
        text = _PLAIN_SCRIPT.sub(r"\1\2", text)
        text = _SCRIPT.sub(r"\1(\2)", text)
        text = _FRACTION.sub(_with_slash, text)
    return text.replace(r"\{", "{").replace(r"\}", "}")


def quantity(text: str) -> str | None:
    """An exact number and its unit, if that is all the text is. The unit stays, since 5 m is not 5 km."""
    found = _QUANTITY.fullmatch(text) if len(text) <= _MOST_CHARS else None
    if found is None or (found["sign"] and found["later_sign"]):
        return None
    value = _value(found)
    if value is None:
        return None
    if "-" in (found["sign"], found["later_sign"]):
        value = -value
    unit = found["unit"].replace(" ", "")
    if not unit or unit in _DOLLARS:
        return str(value)
    return f"{'$' if '$' in text else ''}{value} {unit}"


def _value(found: re.Match[str]) -> Fraction | None:
    if not found["top"]:
        return Fraction(found["bracketed"] or found["decimal"].replace(",", ""))
    value = Fraction(int(found["top"]), int(found["bottom"]))
    if value.denominator == 1 or value.denominator != int(found["bottom"]):
        return None  # 6/8 may be a date, a score or a metre, and then it is not 3/4
    if found["units"]:
        return int(found["units"]) + value if value < 1 else None
    return value


def _as_fraction(character: re.Match[str]) -> str:
    top, bottom = unicodedata.normalize("NFKC", character[0]).split("⁄")
    return rf"\frac{{{top}}}{{{bottom}}}"


def _with_slash(fraction: re.Match[str]) -> str:
    """In brackets, unless it is a whole formula. They also mark a fraction of numbers as surely one."""
    terms = [term.strip() for term in fraction.groups()]
    text = "/".join(term if _ONE_TERM.fullmatch(term) else f"({term})" for term in terms)
    is_whole_formula = fraction.string.removeprefix("-") == fraction[0]
    if is_whole_formula and not all(term.lstrip("-").isdigit() for term in terms):
        return text
    return f"({text})"

"""The calculator is right, or says why it gives no result."""

import operator
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from innerpond.toolbox import ToolError
from innerpond_serving.tools import calculator


def calculate(expression):
    return calculator.run({"expression": expression})


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("12*7", "= 84"),
        ("0.1 + 0.2", "= 0.3"),
        ("1/3*3", "= 1"),
        ("2/3", "≈ 0.666666666666667"),
        ("2^10 + 1", "= 1025"),
        ("-2**2", "= -4"),
        ("2**100", "= 1267650600228229401496703205376"),
        ("10**300", "= 1e+300"),
        ("6 × 7 ÷ 2 − 1", "= 20"),
        ("3x4 x 2", "= 24"),
        ("$1,200,000.50 * 2", "= 2400001"),
        ("max($1,200, $900)", "= 1200"),
        ("round(1,200,000 / 7, 2)", "= 171428.57"),
        ("15% * 200", "= 30"),
        ("15% of 200", "= 30"),
        ("15% x 200", "= 30"),
        ("1000 * (1 + 7% - 2%)^2", "= 1102.5"),
        ("10 % 3 + 10%3 + 7 // 2", "= 5"),
        ("round(2.675, 2) + round(2.5)", "= 5.68"),
        ("round(-1250, -2)", "= -1300"),
        ("sum([1, 2, 3]) + mean(2, 4) + abs(-1) + MIN(5,6)", "= 15"),
        ("math.sqrt(144) + log10(1e3)", "= 15"),
        ("sqrt(2)", "≈ 1.4142135623731"),
        ("floor(log2(8)) + ceil(sqrt(2)^2)", "≈ 5"),
        ("log(e)", "≈ 1 (log with no base is the natural logarithm)"),
        ("1000 * (1 + 5%/365)^(365*30)", "≈ 4481.22868852452"),
    ],
)
def test_what_models_write(expression, result):
    assert calculate(expression) == f"{expression} {result}"


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("200 + 15%", "unclear"),
        ("10 % -3", "unclear"),
        ("15% (200)", "unclear"),
        ("100 / 15% of 200", "unclear"),
        ("max(100,200)", "one number or several"),
        ("sum((100,200))", "one number or several"),
        ("1,5 * 2", "point for decimals"),
        ("1.200,50", "point for decimals"),
        ("1 200", "missing"),
        ("2(3)", "multiplication"),
        ("1.5M * 2", "`m` is not understood"),
        ("5²", "`²` is not understood"),
        ("0x10", "leading zero"),
        ("2024-01-05", "leading zero"),
        ("open('file')", "`open` is not understood"),
        ("1/0", "divides by zero"),
        ("sqrt(-1)", "no real value"),
        ("ln(0)", "no real value"),
        ("9**9**9", "too large"),
        ("0.5**1e9", "too small"),
        ("exp(1e900)", "too large"),
        ("1e99999999999", "too large"),
        ("round(1, 1e9)", "places"),
        ("1+" * 5000 + "1", "too long"),
        ("", "missing"),
        (None, "needs an `expression`"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_unclear_or_too_large_is_refused(expression, reason):
    with pytest.raises(ToolError, match=reason):
        calculate(expression)


OPERATIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "×": operator.mul,
    "/": operator.truediv,
    "÷": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
}


@st.composite
def sums(draw, depth=4):
    """An expression and its value."""
    if not depth or draw(st.integers(0, 3)) == 0:
        number = draw(st.decimals(0, 10**9, places=3))
        return draw(st.sampled_from([f"{number}", f"{number:,}", f"${number:,}"])), Fraction(number)
    (left, a), (right, b) = draw(sums(depth - 1)), draw(sums(depth - 1))
    sign = draw(st.sampled_from(list(OPERATIONS) if b else ["+", "-", "*"]))
    return f"({left} {sign} {right})", Fraction(OPERATIONS[sign](a, b))


@settings(max_examples=200)
@given(sums())
def test_it_agrees_with_fractions(case):
    expression, value = case
    sign, digits = calculate(expression).removeprefix(expression).split()
    error = abs(Fraction(digits) - value)
    assert error == 0 if sign == "=" else 0 < error <= abs(value) / 10**14


PIECES = [*"0129.,%^*/+-()[] $ex", "1e999", "e" + "9" * 30, "**", "of", "sqrt(", "log(", "round(", "sum("]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_text_gets_a_result_or_a_reason(text):
    try:
        said = calculate(text)
    except ToolError as error:
        assert str(error).startswith("The calculator cannot")
    else:
        assert said.startswith(" ".join(text.split()))

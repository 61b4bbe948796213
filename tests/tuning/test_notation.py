import random
from fractions import Fraction

import pytest

from innerpond.auto.answers import normal_form, short_answer

# The forms in a group are one answer, and no two groups are.
GROUPS = [
    ["1/2", "0.5", ".50", r"\frac{1}{2}", r"$\dfrac12$", "½", r"\(\frac{2}{4}\)", "1⁄2", "1 / 2"],
    ["-1/2", "−0.5", r"-\frac{1}{2}", r"\frac{-1}{2}", "-½"],
    ["1½", "1 1/2", r"1\frac{1}{2}", "3/2", "1.5"],
    ["11/2", "5.5"],
    ["1000", "1,000", "1{,}000", r"\$1,\!000.00", r"1\,000", r"1000 \text{ dollars}", "$1,000."],
    ["5 km", r"5.0\,\text{km}", "5km", r"5 \mathrm{km}"],
    ["70%", r"70\%", "70.0 %"],
    ["90°", r"90^\circ", r"90^{\circ}"],
    ["√2", r"\sqrt{2}", r"\sqrt2", "sqrt(2)"],
    ["√3/2", r"\frac{\sqrt{3}}{2}", "sqrt(3)/2"],
    ["2²", "2^2", "2^{2}"],
    ["(1, 2)", r"\left( 1, 2 \right)"],
    ["2π", r"2\pi"],
    ["(x+1)/2", r"\frac{x+1}{2}"],
    ["Paris", r"\text{Paris}"],
    *[[alone] for alone in ("5", "5 m", "5 mm", "5 Mm", "5 million", "$5 million", "70", "0.7", "90", "22")],
    *[[alone] for alone in ("1/3", "0.333", "3/4", "6/8", "1/0", r"\frac{1}{0}", "01/02", "1,5", "15")],
    *[[alone] for alone in ("x+1/2", r"\frac{1}{2}x", r"\frac{1}{2x}", "1/2x", r"\sqrt{3/2}", "[1, 2)")],
    *[[alone] for alone in (r"\sqrt{2}x", r"\sqrt{2x}", r"\sqrt[3]{2}", "2^{2}3", "2^{23}", "101₂", "1012")],
    *[[alone] for alone in (r"a\cdot b", r"a\times b", r"\leftarrow", r"\rightarrow", "3(1/2)", "3½")],
]


@pytest.mark.parametrize("group", GROUPS, ids=lambda group: group[0])
def test_a_group_agrees_with_itself_and_with_no_other(group):
    [form] = set(map(normal_form, group))
    assert [other for other in GROUPS if normal_form(other[0]) == form] == [group]


def spelt(value, unit, rng):
    top, bottom = abs(value.numerator), value.denominator
    factor = rng.randint(1, 5)
    ways = [rf"\frac{{{top * factor}}}{{{bottom * factor}}}"]
    if bottom > 1:
        ways.append(f"{top}/{bottom}")
    if top > bottom > 1:
        whole, rest = divmod(top, bottom)
        ways += [f"{whole} {rest}/{bottom}", rf"{whole}\tfrac{{{rest}}}{{{bottom}}}"]
    if 1000 % bottom == 0:
        ways += [f"{top / bottom:,.3f}".replace(",", comma) for comma in ("", ",", "{,}")]
    text = (rng.choice("-−") if value < 0 else "") + rng.choice(ways)
    if unit:
        text += rng.choice([f" {unit}", rf"\text{{ {unit}}}", rf"\,\mathrm{{{unit}}}"])
    return rng.choice(["{}", "${}$", r"\({}\)", "**{}**", "{}.", r"\boxed{{{}}}"]).format(text)


def test_spellings_agree_exactly_when_their_values_and_units_do():
    rng = random.Random(0)
    meanings = {}
    forms = {}
    for _ in range(5000):
        value = Fraction(rng.randint(-30, 30) * rng.choice([1, 1, 1001]), rng.randint(1, 12))
        meaning = (value, rng.choice(["", "", "m", "km"]))
        text = spelt(*meaning, rng)
        form = normal_form(short_answer(f"So it is.\nAnswer: {text}"))
        assert meanings.setdefault(form, meaning) == meaning, text
        assert forms.setdefault(meaning, form) == form, text


def test_a_box_may_hold_nested_braces():
    assert short_answer("So\n" + r"\boxed{\frac{\sqrt{3}}{2}}") == r"\frac{\sqrt{3}}{2}"


@pytest.mark.parametrize(
    "piece", [r"\frac{", r"\boxed{", "{", "9", "1 ", "½", "²", r"\text{a}", "1,000", "㎯"]
)
@pytest.mark.parametrize("count", [100, 999, 100_000])
def test_long_and_unbalanced_input_keeps_its_differences(piece, count):
    assert normal_form(piece * count + "1") != normal_form(piece * count + "2")
    assert short_answer(piece * count + r"\boxed{7}") == "7"

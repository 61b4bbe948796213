import random

import pytest

from innerpond.quoting.matching import Quotable


@pytest.mark.parametrize(
    ("source", "quotation", "words"),
    [
        ("So the  pond\nfroze early.", "the pond froze", "the pond froze"),
        ("It was an imposs-\nible task.", "an impossible task", "an impossible task"),
        ("It was an imposs\x02ible task.", "an impossible task", "an impossible task"),
        ("A well-\nknown no-\ntice hung there.", "well known notice", "well-known notice"),
        ("Prices rose—slowly—in 2019–2021.", "rose - slowly - in 2019-2021", "rose—slowly—in 2019–2021"),
        ("She said “it’s ﬁne”.", "she said 'it's fine'", "She said “it’s ﬁne"),
        ("The cafe\u0301 on the Straße shut.", "CAFÉ ON THE STRASSE", "cafe\u0301 on the Straße"),
        ("İstanbul ılık bir şehir.", "istanbul ILIK", "İstanbul ılık"),
        ("他说：收入增长了１５％，成本不变。", "收入增长了 15%, 成本不变", "收入增长了１５％，成本不变"),
        ("气温降到-5度以下。", "降到−5度", "降到-5度"),
        ("यह पुल बहुत पुराना है।", "पुल बहुत पुराना है", "पुल बहुत पुराना है"),
        ("The **net** loss was **-5%** in all.", "net loss was -5% in all", "net loss was -5% in all"),
        ("| Rent | 1,200 | (35) |", "Rent 1,200 (35)", "Rent | 1,200 | (35)"),
        ("The dam held. It still does.", "The dam held,", "The dam held"),
        ("The dam held. It still does.", "The dam held.", "The dam held."),
        ("The dam held.[12] It still does.", "The dam held. It still", "The dam held. It still"),
        ("The dam held¹ for years.", "dam held for years", "dam held for years"),
        ("See [the plan](https://a.example/p_(1)) now.", "see the plan now", "See [the plan] now"),
        ("The dam, built of earth, held firm.", "The dam [...] held firm", "The dam … held firm"),
        ("After the flood it held.", "[a]fter the flood…", "After the flood"),
        ("Well... it held.", "Well… it held", "Well... it held"),
        ("It covers 10² m² or 6½ plots.", "10² m2 or 6 1/2 plots", "10² m² or 6½ plots"),
        ("We can not stay at Ana's house.", "We cannot stay at Ana", "We can not stay at Ana"),
        ("It is impossible, or it is possible.", "possible", "possible"),
        ("It cost $5 million.", "5 million", "$5 million"),
    ],
)
def test_a_retyped_quotation_gives_the_sources_words(source, quotation, words):
    assert Quotable(source).find(quotation) == words


@pytest.mark.parametrize(
    ("source", "quotation"),
    [
        ("It rose 1.5 points.", "rose 15 points"),
        ("It rose 1.5 points.", "rose 1,5 points"),
        ("It rose 1.5 points.", "rose 1 5 points"),
        ("It rose .5 points.", "rose 5 points"),
        ("It was -5 outside.", "was 5 outside"),
        ("It was −5 outside.", "5 outside"),
        ("It was 5 outside.", "was -5 outside"),
        ("It made -€5 a day.", "made €5 a day"),
        ("It made $5 a day.", "made €5 a day"),
        ("Net income (35) in May", "Net income 35 in May"),
        ("It rose 5% a year.", "rose 5 a year"),
        ("It rose 5 % a year.", "It rose 5"),
        ("It rose 5 per cent.", "It rose 5"),
        ("We saw 15 cranes.", "5 cranes"),
        ("We saw <5 cranes.", "5 cranes"),
        ("We saw 5-10 cranes.", "We saw 5"),
        ("We saw 5-10 cranes.", "saw 510 cranes"),
        ("We saw twenty-five cranes.", "five cranes"),
        ("We paid 5.2 in all.", "We paid 5"),
        ("We paid 5,000 in all.", "We paid 5"),
        ("We paid 5\u202f000 in all.", "We paid 5"),
        ("We paid $5 million.", "We paid $5"),
        ("It holds 10² litres.", "holds 102 litres"),
        ("It holds 10² litres.", "It holds 10"),
        ("It holds 6½ litres.", "It holds 6"),
        ("It holds 5 m³ of it.", "holds 5 m of it"),
        ("The rate is 1e-5 now.", "rate is 1e5 now"),
        ("Take items[0] first.", "Take items[1] first"),
        ("共有十五人参加。", "五人参加"),
        ("收入为5万元。", "收入为5"),
        ("气温降到-5度。", "降到5度"),
        ("Costs were 3 million and sales were 9 million.", "Costs were ... 9 million"),
        ("Ask Johnson about it.", "Ask John"),
        ("Ask Müller about it.", "Ask Muller about it"),
        ("वह किताबें लाया।", "वह किताब"),
        ("It is impossible to say.", "possible to say"),
        ("It is im-\r\npossible to say.", "possible to say"),
        ("It is im\u00adpossible to say.", "possible to say"),
        ("It is **not** possible to say.", "possible to say"),
        ("A non-toxic paint.", "toxic paint"),
        ("They can’t go.", "They can"),
        ("They did\nnot go.", "They did"),
        ("Help is nowhere today.", "Help is now here today"),
        ("Help is now here today.", "Help is nowhere today"),
        ("She was notable.", "She was not able"),
        ("It is in valid form.", "It is [in]valid form"),
        ("No, more rain fell.", "No more rain fell"),
        ("The bridge is not safe at all.", "The bridge is ... safe at all"),
        ("The bridge was at no time thought safe.", "The bridge was … thought safe"),
        ("The bridge is safe.", "The bridge is [not] safe"),
        ("Die Brücke ist heute nicht mehr sicher.", "Die Brücke ist … sicher"),
        ("这座桥不可能倒塌。", "可能倒塌"),
        ("这座桥从来没有出过事故。", "这座桥……出过事故"),
        ("この橋は安全ではない。", "この橋は安全"),
        ("if left != right:", "if left = right"),
        ("First the dam, then the mill.", "the mill ... the dam"),
        ("The dam " + "stood and " * 100 + "then it fell.", "The dam ... it fell"),
        ("Any text at all.", "..."),
        ("Any text at all.", ""),
        ("", "anything"),
    ],
)
def test_a_changed_quotation_is_refused(source, quotation):
    assert Quotable(source).find(quotation) is None


def _number(rng: random.Random) -> str:
    digits = rng.choice(["5", "15", "50", "1.5", "1,5", "5.2", "5,000", "5000", "0.5", "1/5", "1:5"])
    return rng.choice(["", "", "-"]) + digits + rng.choice(["", "", "%"])


@pytest.mark.parametrize(
    "sentence", ["The level was {} by noon", "水位在中午是{}左右", "| Level | {} | noon |"]
)
def test_a_number_is_accepted_only_as_itself(sentence):
    rng = random.Random(0)
    for _ in range(400):
        written, quoted = _number(rng), _number(rng)
        source = Quotable(sentence.format(written))
        before, after = sentence.split("{}")
        for quotation in (before + quoted + after, before + quoted, quoted + after):
            assert (source.find(quotation) is not None) == (quoted == written), (written, quotation)


def test_any_text_is_found_in_itself():
    rng = random.Random(0)
    pieces = [*"an15 .,-—%$€()[]*_'²½ﬁİ不桥ก\u0301\u00ad\x00\x01\ud800\n", "not", "..."]
    for _ in range(2000):
        text = "x" + "".join(rng.choices(pieces, k=rng.randrange(20)))
        assert Quotable(text).find(text) is not None, text


@pytest.mark.parametrize("unit", ["a", "a ", "1,", "-", "\u0301", "](/", "not "])
def test_text_that_repeats_itself_is_searched_to_an_end(unit):
    source = Quotable(unit * 20_000)
    assert source.find(f"{unit * 500} ... {unit * 500} z") is None

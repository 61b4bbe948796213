import numpy as np
import pytest

from innerpond.evidence.search import IndexedFile, PassageIndex, passage_terms
from innerpond.library import FileText, Passage, Place


def file_of(*texts, name="notes.txt"):
    return IndexedFile.of(FileText(name, tuple(map(Passage, texts))))


def with_vectors(indexed, *vectors):
    return IndexedFile(indexed.file, indexed.terms, np.array(vectors, np.float32))


@pytest.mark.parametrize(
    ("query", "wanted", "other"),
    [
        ("Who repairs bridges?", "Ana repaired the bridge.", "Ana sold the mill."),
        ("What came in year 7?", "In year 7 came a flood.", "In year 8 came a fire."),
        ("¿Quien reparo los puentes?", "Ana reparó el puente.", "Ana vendió los molinos."),
        ("Was kostet die Brücke?", "Die Brückenbaukosten sind hoch.", "Die Mühle ist alt."),
        ("Кто ремонтировал мосты?", "Анна отремонтировала мост.", "Анна продала мельницу."),
        ("ΠΟΙΟΣ ΕΦΤΙΑΞΕ ΓΕΦΥΡΕΣ;", "Η Άννα έφτιαξε τη γέφυρα.", "Η Άννα πούλησε τον μύλο."),
        ("İZMİR köprüleri", "Ayşe İzmir'deki köprüyü onardı.", "Ayşe değirmeni sattı."),
        ("من أصلح الجسر؟", "اصلحت ليلى جِسْرًا قديما.", "باعت ليلى الطاحونة."),
        ("किताबों को किसने बेचा?", "सीता ने किताब बेची।", "सीता ने कुत्ता देखा।"),
        ("ใครซ่อมสะพาน", "มาลีซ่อมสะพานเมื่อวาน", "มาลีขายโรงสีเมื่อวาน"),
        ("Ai bán cá?", "Lan bán cá ở chợ.", "Lan bàn ca ở chợ."),
        ("誰が橋を直しましたか", "花子は古い橋を直した。", "花子は水車を売った。"),
        ("다리를 누가 수리했나요?", "민지는 다리의 수리를 맡았다.", "민지는 방앗간을 팔았다."),
        ("谁修了桥？", "小兰把那座桥修好。", "小兰把磨坊卖掉。"),
        ("max retry count", "int maxRetryCount = 3;", "int poolSize = 3;"),
        ("parseHTTPHeader", "def parse_http_header(line):", "def close_socket(line):"),
    ],
)
def test_the_passage_is_found_in_any_script(query, wanted, other):
    assert PassageIndex([file_of(other, wanted)]).search(query, 1) == [Place(0, 1)]


def test_what_is_unrelated_is_left_out():
    index = PassageIndex([file_of("Herons nest here.", "Taxes fall due soon.")])
    assert index.search("herons", 5) == [Place(0, 0)]
    assert index.search("quartz", 5) == []
    assert index.search("", 5) == []


def test_an_empty_library_finds_nothing():
    assert PassageIndex([]).search("herons", 5) == []
    assert PassageIndex([file_of()]).search("notes.txt", 5) == []


def test_a_heading_is_searched_too():
    passages = (Passage("Two pairs.", heading="Swans"), Passage("Two pairs.", heading="Herons"))
    index = PassageIndex([IndexedFile.of(FileText("birds.md", passages))])
    assert index.search("pairs of herons", 1) == [Place(0, 1)]


def test_a_file_is_found_by_its_name():
    code = ("import os", "timeout = 5")
    index = PassageIndex([file_of(*code, name="src/data.py"), file_of(*code, name="src/sluice_gate.py")])
    assert index.search("What is the timeout in sluice_gate.py?", 2).count(Place(1, 1)) == 1
    assert index.search("the sluice gate", 5) == [Place(1, 0)]


def test_a_passage_gains_from_its_neighbour():
    file = file_of("It was built in May.", "Unrelated.", "Now the windmill.", "It was built in May.")
    found = PassageIndex([file]).search("When was the windmill built?", 5)
    assert found.index(Place(0, 3)) < found.index(Place(0, 0))


def test_meaning_counts_only_if_every_passage_has_a_vector():
    file = with_vectors(file_of("Taxes fall due.", "Herons nest here."), [1, 0], [0, 1])
    birds = np.array([0, 1], np.float32)
    assert PassageIndex([file]).search("birds", 5, birds) == [Place(0, 1)]
    assert PassageIndex([file]).search("birds", 5) == []
    assert PassageIndex([file, file_of("Rain.")]).search("birds", 5, birds) == []
    assert PassageIndex([file, with_vectors(file_of("Rain."), [1, 0, 0])]).search("birds", 5, birds) == []


def test_stored_terms_do_not_change():
    stored = [23943, 69877, 189704, 348230, 383557, 411921, 533317, 693709, 851790, 996909]
    assert passage_terms(Passage("Ponds 7 池塘")).tolist() == stored


def test_a_line_of_the_contents_is_not_found_but_a_line_of_accounts_is():
    lines = (
        "9.1.2\tSite programs . . . . . . . .\t80",
        "Site programs go in /usr/local.",
        "Revenue ........ 812",
    )
    index = PassageIndex([IndexedFile.of(FileText("a.pdf", tuple(map(Passage, lines))))])
    assert [place.passage for place in index.search("site programs", 3)] == [1]
    assert [place.passage for place in index.search("revenue", 3)] == [2]

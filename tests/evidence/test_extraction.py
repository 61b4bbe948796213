import asyncio
import io
import zipfile

import psutil
import pytest
from docx import Document
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from innerpond.evidence.search import PassageIndex
from innerpond_serving.extraction.extract import Extractor, Unreadable
from innerpond_serving.extraction.limits import ExtractionLimits
from innerpond_serving.extraction.pdf_text import clean
from tests.evidence.samples import SCAN, docx, pdf, pdf_table

ROWS = [["Region", "Net sales"], ["North America", "1,200"], ["EU", "7"]]
TABLE = "| Region | Net sales |\n| --- | --- |\n| North America | 1,200 |\n| EU | 7 |\n"
OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500)
LONG_TEXT = b"A line that is said again and again.\n" * 5000  # too long for a thread


async def text_of(name, data):
    return (await Extractor().extract(name, data)).indexed.file.text


def zipped(entries):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return file.getvalue()


def picture():
    file = io.BytesIO()
    Image.new("L", (20, 20)).save(file, "PNG")
    file.seek(0)
    return file


def readers():
    found = []
    for child in psutil.Process().children():
        try:
            if "innerpond_serving.extraction.child" in child.cmdline():
                found.append(child)
        except psutil.NoSuchProcess:
            continue
    return found


async def a_stopped_reader():
    while not readers():
        await asyncio.sleep(0.005)
    [reader] = readers()
    reader.suspend()
    return reader


async def test_a_long_pdf_is_searched_by_page():
    pages = [f"Ordinary business went on in week {number}. " * 40 for number in range(300)]
    pages[7] = ""
    pages[211] = "The warehouse in Rotterdam flooded."
    pages[250] = "鹿特丹的仓库被洪水淹没了。"
    extracted = await Extractor().extract("filing", pdf(pages))
    index = PassageIndex([extracted.indexed])
    passages = extracted.indexed.file.passages
    found = [passages[index.search(query, 1)[0].passage] for query in ("Rotterdam warehouse", "仓库洪水")]
    assert [(passage.page, passage.text.strip()) for passage in found] == [
        (212, pages[211]),
        (251, pages[250]),
    ]
    assert (extracted.pages, extracted.notes, extracted.indexed.file.name) == (300, (), "filing")


async def test_a_pdfs_rows_stay_on_their_lines():
    assert await text_of("t.pdf", pdf_table(ROWS)) == "Region\tNet sales\nNorth America\t1,200\nEU\t7\n"


async def test_words_broken_at_a_line_end_are_rejoined():
    page = "An inter-\nnational, state-of-the-\nart, Anglo-\nSaxon long-\nterm plan is long-term."
    expected = "An international, state-of-the-art, Anglo-Saxon long-term plan is long-term.\n"
    assert await text_of("a.pdf", pdf([page])) == expected


@pytest.mark.parametrize(
    ("typeset", "plain"),
    [
        ("e\ufb03cient \ufb01rm", "efficient firm"),
        ("a\0b\ud83d c\xadd\r\ne\xa0f", "ab cd\ne f"),
        ("\u2f42件很\u2ed3，cafe\u0301", "文件很长，café"),
        ("5 m² ½ 𠮷", "5 m² ½ 𠮷"),
        ("COM\ufffeMANDS of MS\ufffeDOS and MS-DOS", "COMMANDS of MS-DOS and MS-DOS"),
    ],
)
def test_typeset_characters_become_plain_text(typeset, plain):
    assert clean([typeset]) == [plain]


async def test_a_pdf_with_only_an_owners_password_is_read():
    assert await text_of("a.pdf", pdf(["Not to be copied."], password="")) == "Not to be copied.\n"


async def test_a_partly_scanned_pdf_names_the_pages_that_were_not_read():
    extracted = await Extractor().extract("a.pdf", pdf(["One.", SCAN, "", SCAN, SCAN, "Six.", SCAN]))
    assert (extracted.pages, extracted.indexed.file.text) == (7, "One.\nSix.\n")
    assert extracted.notes == ("Pages 2, 4-5, 7 seem to be scanned, and what they show was not read.",)


async def test_a_scanners_stamp_does_not_hide_that_a_page_is_scanned():
    file = io.BytesIO()
    canvas = Canvas(file)
    canvas.drawImage(ImageReader(picture()), 0, 0, 590, 840)
    canvas.drawString(20, 20, "Scanned on 3 May")
    canvas.save()
    extracted = await Extractor().extract("a.pdf", file.getvalue())
    assert extracted.notes == ("Page 1 seems to be scanned, and what it shows was not read.",)


async def test_word_keeps_headings_and_tables():
    extracted = await Extractor().extract("plan", docx("# Plan", "Use a_b * 2 计划.", "## Sales", ROWS))
    assert extracted.indexed.file.text == f"# Plan\n\nUse a_b * 2 计划.\n\n## Sales\n\n{TABLE}"
    assert extracted.pages is None


async def test_word_keeps_merged_cells_in_their_columns_and_drops_pictures():
    document = Document(io.BytesIO(docx([["Region", "Year"], ["EU", "2024"], ["", "2025"]])))
    document.tables[0].cell(1, 0).merge(document.tables[0].cell(2, 0))
    document.add_picture(picture())
    file = io.BytesIO()
    document.save(file)
    expected = "| Region | Year |\n| --- | --- |\n| EU | 2024 |\n| EU | 2025 |\n"
    assert await text_of("a.docx", file.getvalue()) == expected


async def test_html_keeps_what_a_reader_sees():
    html = """<!doctype html><title>Report</title><style>p {color: red}</style><script>track()</script>
        <table><tr><td><h2>Sales</h2><p>They <b>rose</b> <a href="/x">by</a> 10<sup>6</sup> &amp; more.
        <!-- no --><img src="data:image/png;base64,AAAA"><table><caption>By region</caption>
        <tr><td>Region<td>Net sales<tr><td>North<br>America<td>1,200<tr><td>EU<td>7</table></table>"""
    text = await text_of("a.HTML", html.encode())
    blocks = [block.strip() for block in text.split("\n\n") if block.strip()]
    assert blocks == ["Report", "## Sales", "They rose by 10^6 & more.", "By region", TABLE.strip()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
async def test_html_is_decoded_as_text_is(encoding):
    html = '<?xml version="1.0" encoding="UTF-8"?><html><p>½ ± 计划</p></html>'
    assert await text_of("a.xhtml", html.encode(encoding)) == "½ ± 计划\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'Region,Net sales\nNorth America,"1,200"\nEU,7\n'),
        ("a.csv", '\ufeffRegion, Net sales\r\n,\r\n"North\r\nAmerica", "1,200"\r\n\r\nEU, 7'),
        ("a.CSV", "Region;Net sales\rNorth America;1,200\rEU;7\r"),
        ("a.csv", "sep=;\nRegion;Net sales\nNorth America;1,200\nEU;7\n"),
        ("a.tsv", "Region\tNet sales\nNorth America\t1,200\nEU\t7\n"),
    ],
)
async def test_csv_becomes_a_table(name, text):
    assert await text_of(name, text.encode()) == TABLE


async def test_a_title_above_a_csv_is_not_its_header():
    text = await text_of("a.csv", b"Sales in 2025,\n\nItem,Cost\na|b,1,late\n")
    assert text == "Sales in 2025\n\n| Item | Cost |  |\n| --- | --- | --- |\n| a\\|b | 1 | late |\n"


@pytest.mark.parametrize("name", ["cart.py", "notes.md", "Makefile"])
async def test_text_comes_out_unchanged(name):
    text = "\n# <b>ﬁ</b>\r\n\tif a_b |  c:  \n\n\n\x0c计划 inter-\nnational" * 40
    assert await text_of(name, text.encode()) == text


async def test_long_text_comes_out_unchanged():
    assert await text_of("log.txt", LONG_TEXT) == LONG_TEXT.decode()


REFUSED = {
    "locked.pdf": (pdf(["Secret."], password="word"), "is encrypted"),
    "scan.pdf": (pdf([SCAN, SCAN]), "seems to be scanned"),
    "blank.pdf": (pdf([""]), "is empty"),
    "cut.pdf": (pdf(["Text."])[:300], "is broken"),
    "page.pdf": (b"<html>Not found</html>", "is broken"),
    "nothing.pdf": (b"", "is empty"),
    "spaces.txt": (b" \n\n", "is empty"),
    "commas.csv": (b",,\n,,\n", "is empty"),
    "app.html": (b"<script>start()</script>", "is empty"),
    "deep.html": (b"<div>" * 5000 + b"Text.", "nested too deeply"),
    "blank.docx": (docx(), "is empty"),
    "cut.docx": (docx("Text.")[:2000], "is broken"),
    "locked.docx": (OLD_OFFICE + "EncryptedPackage".encode("utf-16-le"), "is encrypted"),
    "old.doc": (OLD_OFFICE, "old Office format"),
    "sheet.xlsx": (zipped({"xl/workbook.xml": "<workbook/>"}), "is not text, PDF"),
    "photo.png": (picture().read(), "is a picture"),
    "program": (b"\x7fELF\0\0\xff", "is not text, PDF"),
    "zeros.txt": (bytes(10), "has NUL bytes"),
    "latin.html": ("<p>café".encode("latin-1"), "line 1: this is not UTF-8"),
    "latin.txt": ("one\ncafé".encode("latin-1"), "line 2: this is not UTF-8"),
}


@pytest.mark.parametrize("name", REFUSED)
async def test_a_refusal_names_the_file_and_the_cause(name):
    data, cause = REFUSED[name]
    with pytest.raises(Unreadable, match=f"^{name}.*{cause}"):
        await Extractor().extract(name, data)


@pytest.mark.parametrize(
    ("data", "limits", "cause"),
    [
        (pdf(["One.", "Two.", "Three."]), ExtractionLimits(pages=2), "it has 3 pages, and the most is 2"),
        (pdf(["One.", "Two.", "Three."]), ExtractionLimits(characters=9), "more than 9 characters"),
        (b"0123456789", ExtractionLimits(characters=9), "more than 9 characters"),
    ],
    ids=["pages", "characters of a PDF", "characters of text"],
)
async def test_a_file_that_is_too_long_is_refused(data, limits, cause):
    with pytest.raises(Unreadable, match=f"^big is too long: .*{cause}"):
        await Extractor(limits).extract("big", data)


async def test_a_zip_bomb_costs_only_its_own_process():
    with zipfile.ZipFile(io.BytesIO(docx("Text."))) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    entries["word/document.xml"] = entries["word/document.xml"].replace(
        b"<w:p>", b"<w:p/>" * 5_000_000 + b"<w:p>"
    )
    extractor = Extractor(ExtractionLimits(memory_bytes=200 << 20))
    with pytest.raises(Unreadable, match=r"^bomb\.docx .*(200 MiB|memory)"):
        await extractor.extract("bomb.docx", zipped(entries))
    assert (await extractor.extract("a.docx", docx("Text."))).indexed.file.text == "Text.\n"


async def test_a_reader_that_hangs_is_ended():
    reading = asyncio.create_task(Extractor(ExtractionLimits(seconds=2)).extract("slow.txt", LONG_TEXT))
    reader = await a_stopped_reader()
    with pytest.raises(Unreadable, match=r"slow\.txt took more than 2 s"):
        await reading
    assert not reader.is_running()


async def test_a_reader_that_dies_gives_a_refusal():
    reading = asyncio.create_task(Extractor().extract("a.txt", LONG_TEXT))
    (await a_stopped_reader()).kill()
    with pytest.raises(Unreadable, match=r"a\.txt could not be read"):
        await reading


async def test_documents_wait_for_a_place_which_cancelling_frees_and_short_text_does_not():
    extractor = Extractor(most_children=1)
    first = asyncio.create_task(extractor.extract("first.txt", LONG_TEXT))
    reader = await a_stopped_reader()
    second = asyncio.create_task(extractor.extract("second.pdf", pdf(["Second."])))
    short = await asyncio.gather(*(extractor.extract(f"{n}.py", b"x = %d" % n) for n in range(500)))
    assert [each.indexed.file.text for each in short] == [f"x = {n}" for n in range(500)]
    assert (readers(), second.done()) == ([reader], False)

    first.cancel()
    assert (await second).indexed.file.text == "Second.\n"
    assert (first.cancelled(), reader.is_running()) == (True, False)

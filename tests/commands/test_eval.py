import json

import pytest

from innerpond import ConfigError
from innerpond.panels.library import load_panels
from innerpond_serving.evaluation.results_file import open_results
from innerpond_serving.evaluation.summary import paired_interval
from innerpond_serving.evaluation.tasks import SAMPLES, Task, load_tasks
from tests.harness import innerpond, prompt, quick

TASKS = [Task("Café, or tea?", key_points=("cost", "taste")), Task("Two plus two?", "4")]


@pytest.mark.parametrize(
    "content",
    [
        b'{"question": "Caf\\u00e9, or tea?", "key_points": ["cost", "taste"]}\n\n'
        b'{"Question": "Two plus two?", "answer": 4}',
        'question,answer,key_points\n"Café, or tea?",,cost; taste\nTwo plus two?,4,\n'.encode(),
        "sep=;\r\nMy tasks;;\r\n\r\n Question ;Key Points;ANSWER;owner\r\n"
        'Café, or tea?;"cost\ntaste";;x\r\n;;\r\nTwo plus two?;;4\r\n'.encode("cp1252"),
        "question\tanswer\tkey_points\rCafé, or tea?\t\tcost|taste\rTwo plus two?\t4\t".encode("utf-16"),
    ],
)
def test_tasks_however_they_were_saved(tmp_path, content):
    (tmp_path / "t").write_bytes(content)
    assert load_tasks(tmp_path / "t") == TASKS


@pytest.mark.parametrize(
    ("text", "encoding"), [("Стоит ли нам переезжать?", "cp1251"), ("我們應該遷移嗎？", "big5")]
)
def test_an_encoding_that_cannot_be_told_is_refused(tmp_path, text, encoding):
    (tmp_path / "t").write_bytes(f"question\n{text}".encode(encoding))
    with pytest.raises(ConfigError, match="Save it as UTF-8"):
        load_tasks(tmp_path / "t")


def test_one_column_and_chinese_excel(tmp_path):
    (tmp_path / "t").write_bytes("question\n我们应该迁移吗, 还是再等等?\n".encode("gbk"))
    assert load_tasks(tmp_path / "t") == [Task("我们应该迁移吗, 还是再等等?")]


QUESTIONS = {
    "English": [
        "What’s the best plan?",
        "Is “fast” better than “cheap”?",
        "Is €1,200 a month – net – too much?",
    ],
    "French": [
        "Où est la gare ?",
        "L’été est-il préférable à l’hiver ?",
        "Ça coûte 12 € : est-ce trop cher ?",
    ],
    "German": [
        "Wie groß ist Köln?",
        "Sollen wir nach München ziehen?",
        "Müssen wir „Qualität“ höher bewerten?",
    ],
    "Spanish": ["¿Cuál es la capital de España?", "¿Qué año es?", "¿Cuántos días tiene un año?"],
    "Portuguese": ["A migração é uma boa opção?", "Você já viu as informações?", "Não há solução?"],
    "Chinese": ["你好吗？", "我们应该把数据库迁移到 PostgreSQL 吗？", "朱镕基——他是哪一年出生的？"],
}


def task_files(questions):
    """Each question alone, then all of them in a short file and in a long one, as CSV and as JSONL."""
    many = [f"{number}. {question}" for number in range(50) for question in questions]
    for rows in [*([question] for question in questions), questions, many]:
        yield rows, "question,answer\r\n" + "".join(f'"{row}",\r\n' for row in rows)
        yield rows, "".join(json.dumps({"question": row}, ensure_ascii=False) + "\n" for row in rows)


@pytest.mark.parametrize("language", QUESTIONS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "code page"])
def test_short_and_long_files_in_each_encoding(tmp_path, capsys, language, encoding):
    if encoding == "code page":
        encoding = "gbk" if language == "Chinese" else "cp1252"
    for rows, text in task_files(QUESTIONS[language]):
        (tmp_path / "t").write_bytes(text.encode(encoding))
        assert load_tasks(tmp_path / "t") == [Task(row) for row in rows]
        notice = capsys.readouterr().err
        if encoding.startswith("utf"):
            assert notice == ""
        else:
            assert f"Reading it as {encoding}, as in: " in notice


@pytest.mark.parametrize(
    ("question", "encoding", "sample"),
    [
        (
            "Given all that we know about this supplier and its record so far, is €5 too much?",
            "cp1252",
            "is €5 too",
        ),
        ("我们应该把数据库迁移到 PostgreSQL 吗？", "gbk", "迁移到 PostgreSQL"),
    ],
)
def test_the_notice_shows_the_text_that_was_guessed_at(tmp_path, capsys, question, encoding, sample):
    rows = [f"Should we ship version {number} this week?" for number in range(20)]
    (tmp_path / "t").write_bytes("\n".join(["question", *rows, question]).encode(encoding))
    assert load_tasks(tmp_path / "t")[-1] == Task(question)
    assert sample in capsys.readouterr().err


@pytest.mark.parametrize("question", ["Is charset=gbk right for a café?", "Почему?"])
def test_utf_8_is_never_taken_for_a_code_page(tmp_path, question):
    (tmp_path / "t").write_text(f"question\n{question}", encoding="utf-8")
    assert load_tasks(tmp_path / "t") == [Task(question)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("prompt,answer\nx,y", "`question` column"),
        ("question,answer\nx,y\n,z", "line 3: the `question` is missing"),
        ("question,answer\nx, or y?,z", "line 2: more cells"),
        ('question,answer\n"x,y\nz,w', "line 2: a quote"),
        ("question,answr\nx,y", "Did you mean `answer`"),
        ('{"question": "x"}\n{oops}', "line 2: not valid JSON"),
        ("question,answer", "no tasks"),
    ],
)
def test_a_bad_task_file_names_the_cause(tmp_path, content, message):
    (tmp_path / "t").write_text(content)
    with pytest.raises(ConfigError, match=message):
        load_tasks(tmp_path / "t")


def test_the_samples_cover_every_panel():
    assert {task.panel for task in load_tasks(SAMPLES)} == {"", *load_panels()}


def test_few_results_give_a_wide_interval():
    low, high = paired_interval([1, 1], 1)
    assert low <= 0 < high
    assert paired_interval([1] * 30 + [0] * 30, 1)[0] > 0.3


@pytest.mark.parametrize("content", [b'{"my": "only line"}', b'{"my": 1}\n{"own": 2}', b"caf\xe9\n"])
def test_someone_elses_results_are_refused_and_left_as_they_are(tmp_path, content):
    (tmp_path / "results.jsonl").write_bytes(content)
    with pytest.raises(ConfigError, match="Choose another --out"), open_results(tmp_path, ["setup"]):
        pass
    assert (tmp_path / "results.jsonl").read_bytes() == content


def behave(body):
    text = prompt(body)
    if "You judge two answers" in text:  # likes a report, and otherwise whatever comes first
        return quick(text=json.dumps({"why": "", "winner": "B" if "Answer B: ## Rec" in text else "A"}))
    if (
        "only the short `answer`" in text
        and "response_format" in body
        and body["response_format"]["json_schema"]["name"] == "answer"
    ):
        return quick(
            text=json.dumps({"reasoning": "", "answer": "4" if "The panel reported" in text else "<script>5"})
        )
    return quick()


async def test_eval_compares_stops_at_its_cap_and_resumes(stack, tmp_path):
    stack.behave = behave
    (tmp_path / "t.csv").write_text("question,answer\nTwo plus two?,4\nShould we move?,\n")
    command = ("eval", "t.csv", "--config", stack.configure(), "--rounds", 1)

    def spent():
        return (
            sum(
                e.prompt_tokens * 2.5 + e.completion_tokens * 10
                for e in stack.provider.recent
                if e.model == "large"
            )
            / 1e6
        )

    capped = await innerpond(*command, "--max-cost", 0.02)
    assert (capped.status, "Stopped at the cap" in capped.out) == (1, True)
    assert 0 < spent() <= 0.02

    done = await innerpond(*command)
    assert (done.status, "Task 2 of 2" in done.err) == (0, True)
    rows = [line.split() for line in done.out.splitlines() if line.split()[:1] in (["debate"], ["vote"])]
    assert [row[:3] for row in rows] == [
        ["vote", "1", "0%"],
        ["debate", "1", "100%"],
        ["vote", "1", "50%"],
        ["debate", "1", "100%"],
    ]
    assert float(rows[2][7]) == pytest.approx(float(rows[3][7]), rel=0.2)
    page = (tmp_path / "innerpond-eval" / "report.html").read_text()
    assert "<svg" in page
    assert "&lt;script&gt;5" in page

    calls = len(stack.bodies)
    with (tmp_path / "innerpond-eval" / "results.jsonl").open("a") as file:
        file.write('{"key": "torn by a cra')
    assert (await innerpond(*command)).out == done.out
    assert len(stack.bodies) == calls

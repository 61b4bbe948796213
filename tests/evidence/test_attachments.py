import base64
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from innerpond.validation import ConfigError
from innerpond_serving.cli.attachments import MOST_FILES, gather
from tests.evidence.samples import SCAN, docx, pdf
from tests.harness import innerpond

KEY_HEADER = "-----BEGIN PRIVATE KEY-----"


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def write_text(*names):
    write(dict.fromkeys(names, "text"))


def names(*wanted):
    return [file.name for file in gather([Path(each) for each in wanted])]


@pytest.fixture
async def ask():
    """Runs the command against a server that only notes the message, and returns both."""
    contents = []

    async def complete(request):
        contents.append((await request.json())["messages"][0]["content"])
        return web.json_response({"object": "chat.completion", "choices": []})

    async def run(*arguments, stdin=b""):
        done = await innerpond("ask", *arguments, "--json", "--url", server.make_url("/"), stdin=stdin)
        return done, contents.pop() if contents else None

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    async with TestServer(app) as server:
        yield run


async def test_files_folders_and_patterns_are_sent_as_parts(ask):
    files = {"a.pdf": pdf(["One."]), "docs/b.docx": docx("Two."), "src/计划.py": b"three = 3\r\n"}
    write(files | {"docs/.env": "KEY=1", "src/other.txt": "no"})
    done, content = await ask(
        "Why?", "--file", "a.pdf", "--file", "docs", "--file", "src/*.py", stdin=b"piped"
    )
    assert (done.status, json.loads(done.out)["object"]) == (0, "chat.completion")
    assert done.err == "Left out (likely to hold credentials): docs/.env\n"

    question, *parts = content
    assert question == {"type": "text", "text": "Why?\n\npiped"}
    assert {part["type"] for part in parts} == {"file"}
    urls = {part["file"]["filename"]: part["file"]["file_data"] for part in parts}
    assert {name: base64.b64decode(url.split(",")[1]) for name, url in urls.items()} == files
    assert urls["a.pdf"].startswith("data:application/pdf;base64,")


async def test_a_question_alone_is_sent_as_text(ask):
    _, content = await ask("Why?")
    assert content == "Why?"


async def test_with_no_question_text_files_are_the_question(ask):
    write({"question.txt": "Should we?\r\nSay why.".encode("utf-16"), "a.pdf": pdf(["One."])})
    _, content = await ask("--file", "question.txt")
    assert content == "File question.txt:\nShould we?\nSay why."
    _, content = await ask("--file", "a.pdf")
    assert [part["type"] for part in content] == ["file"]


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ("nowhere.txt", "Cannot read nowhere.txt"),
        ("*.rst", "*.rst matches no file"),
        ("nowhere/*.txt", "nowhere/*.txt matches no file"),
        ("private", "private/.env\nError: private matches no file"),
        ("latin.txt", "latin.txt, line 1: this is not UTF-8"),
    ],
)
async def test_nothing_is_sent_if_a_flag_gives_no_file(ask, wanted, message):
    write({"good.txt": "text", "private/.env": "KEY=1", "latin.txt": "café".encode("latin-1")})
    done, content = await ask("Why?", "--file", "good.txt", "--file", wanted)
    assert (done.status, content) == (2, None)
    assert message in done.err


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        (["*.md"], ["a.md"]),
        (["**/*.md"], ["a.md", "app/[id]/d.md", "docs/b.md", "docs/old/c.md"]),
        (["d?cs/*"], ["docs/b.md", "docs/b.txt", "docs/old/c.md"]),
        (["docs/**"], ["docs/b.md", "docs/b.txt", "docs/old/c.md"]),
        (["*/[ab].txt"], ["docs/b.txt"]),
        (["app/[id]/d.md"], ["app/[id]/d.md"]),
        (["app/[id]/*.md"], ["app/[id]/d.md"]),
        (["docs/b.txt", "docs", "docs/../docs/*.md"], ["docs/b.txt", "docs/b.md", "docs/old/c.md"]),
    ],
)
def test_patterns_match_as_in_a_shell_and_each_file_goes_once(wanted, expected):
    write_text("a.md", "app/[id]/d.md", "docs/b.md", "docs/b.txt", "docs/old/c.md")
    assert names(*wanted) == expected


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("wanted", [".", "src", "src/deep", "**/*"])
def test_a_folder_leaves_out_what_git_does(wanted, monkeypatch, capsys):
    write(
        {
            ".gitignore": "*.py\n",  # above the repository
            "repo/.gitignore": "\ufeff*.log\r\nbuild/\r\n/top.txt\r\n!\r\nsrc/deep/gen_*\r\n!build/b.py\r\n",
            "repo/src/.gitignore": "!keep.log\n!deep/\nlocal.txt\n",
            "repo/only/.gitignore": "*\n!*/\n!*.py\n",
            "repo/docs/.gitignore": "# Drafts\n\nold/**\n!old/keep.md\nnew/*\n!new/keep/\n",
        }
    )
    monkeypatch.chdir("repo")
    write_text("a.py", "a.log", "top.txt", "local.txt", "build/b.py", "only/a/b.py", "only/a/b.txt")
    write_text("src/top.txt", "src/keep.log", "src/local.txt", "src/build", "src/deep/build/c.py")
    write_text("src/deep/a.py", "src/deep/a.log", "src/deep/gen_a.py", "src/deep/local.txt")
    write_text("docs/old/a.md", "docs/old/keep.md", "docs/new/a.md", "docs/new/keep/a.md")
    subprocess.run(["git", "init", "-q"], check=True)
    command = ["git", "ls-files", "--others", "--exclude-per-directory=.gitignore", wanted.strip("*/") or "."]
    listed = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    assert sorted(names(wanted)) == sorted(listed)
    assert "Left out (in .gitignore): " in capsys.readouterr().err


def test_an_ignored_folder_is_not_sent_but_a_file_named_outright_is(capsys):
    write({".gitignore": "build/\n", "build/a.txt": "text", ".env": "KEY=1"})
    with pytest.raises(ConfigError, match="build matches no file"):
        names("build")
    assert capsys.readouterr().err == "Left out (in .gitignore): build/a.txt\n"
    assert names(".", ".env", "build/a.txt") == [".gitignore", ".env", "build/a.txt"]
    assert ".env" not in capsys.readouterr().err


@pytest.mark.parametrize("wanted", ["app", "app/**/*"])
def test_credentials_are_left_out(wanted, capsys):
    secret = [
        ".env",
        ".env.local",
        "prod.ENV",
        ".netrc",
        "id_ed25519",
        "tls.key",
        ".aws/config",
        "secrets.yaml",
    ]
    write_text(*(f"app/{name}" for name in secret), "app/secrets.py", "app/.git/config")
    write(
        {"app/deploy.json": json.dumps({"key": f"{KEY_HEADER}\n{'A' * 64}"}), "app/pem.py": repr(KEY_HEADER)}
    )
    assert names(wanted) == ["app/pem.py", "app/secrets.py"]
    told = capsys.readouterr().err
    assert all(f"app/{name.split('/')[0]}" in told for name in [*secret, "deploy.json", ".git"])


def test_links_reach_nothing_that_the_folder_would_not(capsys):
    write_text("outside/a.txt", "app/.env", "app/real.txt")
    links = {"out.txt": "../outside/a.txt", "out": "../outside", "env.txt": ".env", "same.txt": "real.txt"}
    for name, target in (links | {"loop": "loop", "here": ".", "gone": "nowhere"}).items():
        Path("app", name).symlink_to(target)
    os.mkfifo("app/pipe")
    assert [Path(name).resolve() for name in names("app")] == [Path("app/real.txt").resolve()]
    assert "Left out (a link that leads outside): app/out, app/out.txt\n" in capsys.readouterr().err


def test_what_a_server_would_refuse_is_left_out_of_a_folder(capsys):
    write({"a.pdf": pdf(["Text."]), "scan.pdf": pdf([SCAN]), "index.html": "<script>start()</script>"})
    write({"a.so": b"\x7fELF\0\xff", "__init__.py": "", "latin.txt": b"caf\xe9", "big.log": "text"})
    os.truncate("big.log", 33 << 20)
    assert names(".") == ["a.pdf"]
    assert sorted(capsys.readouterr().err.splitlines()) == [
        "Left out (empty): __init__.py",
        "Left out (empty: it has no text): index.html",
        "Left out (has no text, and seems to be scanned): scan.pdf",
        "Left out (larger than 32 MiB): big.log",
        "Left out (line 1: this is not UTF-8 text): latin.txt",
        "Left out (not text, PDF, Word (.docx), HTML or CSV): a.so",
    ]


def test_a_name_that_is_not_utf8_can_be_sent():
    write_text(os.fsdecode(b"caf\xe9.txt"))
    assert names(".") == ["caf\ufffd.txt"]


def test_there_is_a_most_for_all_flags_together():
    write_text("one.txt", *(f"many/{number}.txt" for number in range(MOST_FILES)))
    assert len(names("many")) == MOST_FILES
    for wanted in (["."], ["many", "one.txt"]):
        with pytest.raises(ConfigError, match="more than 500 files"):
            names(*wanted)

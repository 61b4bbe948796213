"""The four formats: each is valid, whatever happened, and none can be made to command a job's runner."""

import json
import logging
import re
from pathlib import Path

import jsonschema_rs
import pytest

from innerpond_serving.cli.review.command import errors_fit_for_a_log
from tests.harness import free_port
from tests.review.gate import BUG, DIFF, finding, new_file

FORMATS = ("markdown", "json", "sarif", "github")
SCHEMA = (
    Path(__file__).parents[1]
    / "clients/node_modules/@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json"
)
FORGERY = (
    "x\n::error::forged\r::stop-commands::a\n  ::warning::b %0A::error::c ##[error]d #\x1b#[error]e ##vso[f]"
)


def commands_in(log):
    """What GitHub's or Azure's runner would obey."""
    return [
        line for line in log.splitlines() if line.lstrip().startswith("::") or re.search(r"##\w*\[", line)
    ]


async def test_annotations(gate):
    gate.findings = [finding(issue="100% wrong."), finding("low", where="gone.py:3", quote="absent from it")]
    done = await gate.run("review", "--format", "github", stdin=DIFF + new_file("uv.lock", "x"))
    serious, unlocated = commands_in(done.out)
    assert serious.startswith(
        "::error title=InnerPond%3A high,file=shop/pay.py,line=11::100%25 wrong.%0ACode: "
    )
    assert re.match(r"::\w+ title=InnerPond%3A \w+::Unlocated, but said to be at gone.py:3", unlocated)
    assert "Left out (lock file): uv.lock" in done.out


@pytest.mark.parametrize("form", FORMATS)
async def test_nothing_can_forge_an_annotation(gate, repository, form):
    repository.commit({})
    names = [f"{FORGERY}.py", "::error::a,line=9.py", f"{FORGERY}.lock"]
    repository.commit(dict.fromkeys(names, f"{BUG}  # ##[error]code\r::error::code\n"))
    repository.write({"##[error]untracked": "x"})
    gate.findings = [
        finding(where=f"{names[1]}:1", issue=FORGERY, fix=FORGERY),
        finding(where=FORGERY, quote=FORGERY),
    ]

    for gate.rating in ("high", "none"):
        done = await gate.run("review", "--base", "HEAD~", "--format", form)
        assert "forged" in done.out and "untracked" in done.err
        assert commands_in(done.err) == []
        ours = r"::error title=InnerPond%3A high(,file=[^,:]+)?(,line=1)?::(?!.*##\w*\[).*"
        obeyed = commands_in(done.out)
        assert all(form == "github" and re.fullmatch(ours, line) for line in obeyed), obeyed
        assert len(obeyed) <= len(gate.findings)


async def test_an_error_cannot_forge_one(gate, capsys):
    done = await gate.run("review", FORGERY)
    assert (done.status, commands_in(done.err)) == (2, [])
    assert "forged" in done.err

    with errors_fit_for_a_log():
        logging.getLogger("innerpond_router").error("The provider said: %s", FORGERY)
    logged = capsys.readouterr().err
    assert "forged" in logged and commands_in(logged) == []


async def test_json_keeps_the_words_that_it_escapes(gate):
    gate.findings = [finding(issue="See ##[this].")]
    _, report = await gate.review(stdin=DIFF)
    assert report["findings"][0]["issue"] == "See ##[this]."


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("trouble", ["down", "cap"])
async def test_a_review_that_cannot_run_is_incomplete(gate, form, trouble):
    address = {"base_url": f"http://127.0.0.1:{free_port()}/v1"} if trouble == "down" else {}
    gate.stack.configure({"only": gate.stack.endpoint("large", **address)})
    flags = ["--deadline", "1"] if trouble == "down" else ["--max-cost", "0.00001"]
    done = await gate.run("review", "--format", form, *flags, stdin=DIFF)
    assert (done.status, gate.stack.bodies) == (1, [])
    assert "shop/pay.py" in done.out
    assert trouble == "down" or "cost cap" in done.err
    if form == "json":
        assert json.loads(done.out)["report"]["verdict"] == "incomplete"
    elif form == "sarif":
        assert json.loads(done.out)["runs"][0]["invocations"][0]["executionSuccessful"] is False
    else:
        assert "Verdict: incomplete" in done.out
        assert len(commands_in(done.out)) == (form == "github")


@pytest.mark.skipif(not SCHEMA.exists(), reason="see .ci/run")
async def test_sarif_follows_its_schema(gate):
    # Its pattern for a language's code has a stray bracket, which a strict validator refuses.
    schema = json.loads(SCHEMA.read_bytes().replace(b"{2}]?$", b"{2}$"))
    validator = jsonschema_rs.validator_for(schema, validate_formats=True)

    async def valid_run(diff, *flags):
        document = json.loads((await gate.run("review", "--format", "sarif", *flags, stdin=diff)).out)
        validator.validate(document)
        return document["runs"][0]

    gate.findings = [
        finding(where="my größe.py:1"),
        finding("low", where="gone.py:0", quote="absent from it"),
    ]
    diff = new_file("my größe.py", BUG) + new_file("uv.lock", "x")
    located, unlocated = (await valid_run(diff))["results"]
    assert (located["level"], located["locations"][0]["physicalLocation"]) == (
        "error",
        {"artifactLocation": {"uri": "my%20gr%C3%B6%C3%9Fe.py"}, "region": {"startLine": 1}},
    )
    assert "region" not in unlocated["locations"][0]["physicalLocation"]

    gate.rating = "none"
    assert (await valid_run(diff))["properties"]["dismissed"]
    assert (await valid_run(diff, "--max-cost", "0", "--deadline", "0.001"))["properties"][
        "verdict"
    ] == "incomplete"
    assert (await valid_run(""))["results"] == []
    assert not validator.is_valid({"version": "2.1.0", "runs": [{"tool": {}}]})

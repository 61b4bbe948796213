import json

import pytest

from innerpond.changes.parsing import read_change
from innerpond.changes.parts import Part
from innerpond.review.locating import located
from innerpond.review.replies import read_claims
from innerpond.text import structured
from tests.review.panel import DIFF, QUERY, found, new_file

ONE = json.dumps(found("a.py:3"))


@pytest.mark.parametrize(
    "reply",
    [
        f'The loop `for x in y {{` is wrong, as is {{name}}.\n```json\n{{"findings": [{ONE}]}}\n```',
        f'You asked for {{"findings": []}}, so here: {{"findings": [{ONE}]}}',
        f"[{ONE}]",
        f'{{"review": {{"issues": [{ONE}, {ONE}]}}}}',
        '{"findings": [{"file": "a.py", "line": 3, "severity": "Major", "description": "It fails."}]}',
        '{"findings": [{"location": "`a.py`:3-5", "severity": "HIGH (bug)", "issue": "It fails."}]}',
        '{"findings": [{"where": "a.py, line 3", "severity": "showstopper", "issue": "It fails."}]}',
        '{"findings": [{"where": "a.py#L3", "issue": "It fails."}]}',
    ],
)
def test_a_finding_is_read_however_the_reply_strays(reply):
    [finding] = read_claims(reply).findings
    assert (finding.file, finding.line, finding.severity, finding.issue) == ("a.py", 3, "high", "It fails.")


def test_any_reply_in_json_may_follow_a_brace_in_prose():
    assert structured.read('Use {braces}.\n```json\n{"agreed": true}\n```') == {"agreed": True}


def test_a_broken_finding_hides_no_other_and_is_noticed():
    broken = '{"where": "a.py:1", "quote": "say("hi")", "issue": "Bad.", "severity": "critical"}'
    claims = read_claims(f'{{"findings": [{broken} {ONE}]}}')
    assert ([finding.line for finding in claims.findings], claims.has_unreadable) == ([3], True)


@pytest.mark.parametrize(
    "reply", ["Looks fine.", "", "{}", '{"findings": [', '{"findings": ["It crashes."]}']
)
def test_only_an_empty_list_means_no_findings(reply):
    assert not read_claims(reply).is_usable
    assert read_claims('```json\n{"findings": [ ]}\n```').is_usable


@pytest.mark.parametrize(
    ("where", "quote", "place"),
    [
        ("shop/cart.py:99", QUERY, ("shop/cart.py", 11, True)),
        ("b/shop/cart.py:1", f"11|+    {QUERY}\n12|+more", ("shop/cart.py", 11, True)),
        ("other.py:1", 'db.run("SELECT "+i)', ("shop/cart.py", 11, True)),
        ("cart.py:12", QUERY.replace('"', "'"), ("shop/cart.py", 11, True)),
        ("cart.py", "-- a removed line that looks like a header", ("shop/cart.py", 11, True)),
        ("cart.py:15", "", ("shop/cart.py", 13, True)),
        ("twice.py:4", "return None", ("twice.py", 3, True)),
        ("cart.py:400", "", ("shop/cart.py", 400, False)),
        ("cart.py:11", "os.system(command)", ("shop/cart.py", 11, False)),
        ("invented.py:4", "", ("invented.py", 4, False)),
    ],
)
def test_the_quotation_decides_the_place(where, quote, place):
    part = Part(1, read_change(DIFF + new_file("twice.py", ["return None", "x", "return None"])).files)
    [claim] = read_claims(json.dumps(found(where, quote=quote))).findings
    finding = located(claim, part)
    assert (finding.file, finding.line, finding.located) == place
    assert bool(finding.quote) == finding.located
    assert finding.quote in part.listing

"""The routes behind the page, without a browser."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from innerpond_serving.api import page_data
from innerpond_serving.store import tables
from innerpond_serving.views.markdown_tree import tree_of
from tests.evidence.stage import pages
from tests.evidence.test_files_api import inline
from tests.harness import QUESTION, quick
from tests.review.panel import DIFF


def flat(nodes):
    """A tree as HTML would write it."""
    return "".join(node if isinstance(node, str) else f"<{node[0]}>{flat(node[2:])}</>" for node in nodes)


def walk(nodes):
    for node in nodes:
        if not isinstance(node, str):
            yield node
            yield from walk(node[2:])


@pytest.mark.parametrize(
    "text",
    [
        "price*qty*rate",
        "x**2 + y**2 and 2*3*4",
        "f(*args, **kwargs) or g(*a, **k)",
        "COUNT(*) and MAX(*)",
        "src/*.py and lib/*.js, or **/*.md",
        "a * b * c",
        "a[i]*b[i]*c[i], (a+b)*(c+d)*(e)",
        "__init__ and _private_name_",
        "char *a, *b",
        "a/**/b and c/**/d",
        r"\\nas\share\.git, \[ x \] and \d+\.\d",
        "List<T> & <b>bold</b>",
        "[here](javascript:alert(1))",
    ],
)
def test_code_in_prose_is_not_emphasis(text):
    assert tree_of(text) == [["p", {}, text]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**Why:** it is *cheap*.", "<strong>Why:</> it is <em>cheap</>."),
        ("我们**结论：**先做**“试点”**再说", "我们<strong>结论：</>先做<strong>“试点”</>再说"),
        ("(**$5**)—***now***", "(<strong>$5</>)—<em><strong>now</></>"),
        ("**Use `a*b`**[T1, S2]", "<strong>Use <code>a*b</></><cite>[T1, S2]</>"),
        ("Note:**this** is **2*3*4**", "Note:<strong>this</> is <strong>2*3*4</>"),
        ("**.NET**, **/etc**, **src/**", "<strong>.NET</>, <strong>/etc</>, <strong>src/</>"),
        ("**Cost:**$5 or **50**%", "<strong>Cost:</>$5 or <strong>50</>%"),
        (r"\*not\* this<br>line", "*not* this<br></>line"),
        ("[T1]: cheaper\nand safer", "<cite>[T1]</>: cheaper<br></>and safer"),
    ],
)
def test_emphasis_and_citations_as_models_write_them(text, expected):
    assert flat(tree_of(text)) == f"<p>{expected}</>"


def test_a_row_with_too_many_bars_loses_no_words():
    rows = [
        "| Do | Why |",
        "|---|---|",
        "| run `ps | grep x` | never | here |",
        "| a \\| b | c",
        "",
        "`d | e`",
    ]
    cells = [flat(node[2:]) for node in walk(tree_of("\r\n".join(rows))) if node[0] in ("td", "p")]
    assert cells == ["run <code>ps | grep x</>", "never | here", "a | b", "c", "<code>d | e</>"]


PIECES = [
    "*",
    "**",
    "_",
    "`",
    "```",
    "\n",
    "\n\n",
    "- ",
    "1. ",
    "> ",
    "# ",
    "|",
    "[",
    "]",
    "(",
    ")",
    "!",
    "<",
    ">",
    " ",
]
PIECES += [
    "| a | b |\n|-|-|\n",
    "\r",
    "word",
    "[T1]",
    "javascript:x",
    "http://a.example/b",
    "<img src=x>",
    "中",
    "\\",
]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_a_tree_has_no_image_or_html_and_links_only_to_the_web(text):
    for tag, attributes, *_ in walk(tree_of(text)):
        assert re.fullmatch("p|br|hr|strong|em|code|pre|blockquote|[uo]l|li|h[1-6]|t[a-z]+|a|cite", tag)
        assert attributes.get("href", "http://").startswith("http://")


@pytest.mark.parametrize("text", ["*a " * 5000 + "b* " * 5000, "word " * 30_000], ids=["deep", "long"])
def test_text_that_is_too_deep_or_too_long_is_shown_whole(text):
    assert tree_of(text) == [["pre", {}, text]]


async def test_every_route_needs_a_key_and_hides_other_tenants(served):
    owner, stranger = served.with_key("a"), served.with_key("b")
    debate = (await owner.settled(await owner.background(innerpond={"memory": "x"})))["id"]
    for route in [*page_data.routes.routes, *page_data.admin_routes.routes]:
        [method] = route.methods
        assert (await served.call(method, route.path.format(debate_id=debate), {}))[0] == 401
    assert (await owner.call("GET", "/v1/admin/page/queue"))[0] == 403
    follow_up = {"model": "innerpond", "input": "And?", "previous_response_id": f"resp_{debate}"}
    for holder, status in ((owner, 200), (stranger, 404)):
        assert (await holder.call("GET", f"/v1/page/debates/{debate}"))[0] == status
        assert (await holder.call("POST", "/v1/page/forecast", follow_up))[0] == status
    scopes = [(await holder.call("GET", "/v1/memories/scopes"))[1]["data"] for holder in (owner, stranger)]
    assert [[scope["name"] for scope in listed] for listed in scopes] == [["x"], []]


@pytest.mark.parametrize(
    ("model", "question", "count"),
    [
        ("innerpond/decide", QUESTION, 0),
        ("innerpond/decide", QUESTION, 3),
        ("innerpond/decide", QUESTION, 60),
        ("innerpond/pond", QUESTION, 0),
        ("innerpond/code-review", DIFF, 0),
        ("tier/large", QUESTION, 3),
    ],
    ids=["decide", "short file", "long file", "pond", "review", "direct"],
)
async def test_a_forecast_spends_nothing_and_comes_near_the_cost(served, model, question, count):
    served.behave = lambda body: quick(
        tokens=150, text='{"findings": []}' if model.endswith("review") else None
    )
    content = [{"type": "input_text", "text": question}]
    if count:
        text = "\n\n".join(page.text for page in pages(count))
        content.append({"type": "input_file", **inline("lease.txt", text.encode())["file"]})
    body = {"model": model, "input": [{"role": "user", "content": content}]}
    cold = (await served.call("POST", "/v1/page/forecast", body))[1]
    assert (cold["seconds"], served.bodies, served.rows()) == (None, [], [])
    for _ in range(3):
        cost = (await served.call("POST", "/v1/responses", body))[1]["innerpond"]["cost_usd"]
    warm = (await served.call("POST", "/v1/page/forecast", body))[1]
    assert 0.6 < warm["usd"] / cost < 1.6


async def test_questions_are_found_in_any_case_even_those_stored_by_an_older_replica(either_store, stack):
    await stack.serve()
    for question in ("Die STRASSE zur Übernahme", "ΟΔΌΣ or 100% of a_b?", "要不要迁移数据库"):
        await stack.ask("tier/small", [{"role": "user", "content": question}])

    async def found(words):
        return [
            row["title"][:3] for row in (await stack.call("GET", f"/v1/debates?query={words}"))[1]["data"]
        ]

    for words, titles in {
        "straße übernahme": ["Die"],
        "οδός A_B": ["ΟΔΌ"],
        "%25": ["ΟΔΌ"],
        "迁移": ["要不要"],
        "zur 迁移": [],
    }.items():
        assert await found(words) == titles
    stack.store.write_now(lambda connection: connection.execute(tables.question_words.delete()))
    assert await found("strasse") == ["Die"]


async def test_memories_and_scopes_come_in_pages(either_store, stack):
    await stack.serve()
    for scope, text in [("b", "Only."), *(("a", f"Note {number}.") for number in range(5))]:
        await stack.call("POST", "/v1/memories", {"scope": scope, "text": text, "importance": 1})

    async def pages_of(path, cursor, shown):
        found, page = [], {"has_more": True, "data": [{cursor: ""}]}
        while page["has_more"]:
            page = (await stack.call("GET", f"{path}&after={page['data'][-1][cursor]}"))[1]
            found.append([item[shown] for item in page["data"]])
        return found

    assert await pages_of("/v1/memories/scopes?limit=1", "name", "memories") == [[5], [1]]
    notes = await pages_of("/v1/memories?scope=a&limit=3&kind=observation", "id", "text")
    assert notes == [["Note 4.", "Note 3.", "Note 2."], ["Note 1.", "Note 0."]]
    assert (await stack.call("GET", "/v1/memories?scope=a&kind=plan"))[1]["data"] == []
    assert (await stack.call("GET", "/v1/memories?scope=a&after=gone"))[0] == 404
    assert (await stack.call("GET", "/v1/memories?scope=a&query=Note&kind=plan"))[0] == 400

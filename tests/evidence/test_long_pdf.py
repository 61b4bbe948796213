"""A long PDF, from the openai SDK to an answer that cites its page."""

import asyncio
import base64
import re

from tests.evidence import samples
from tests.evidence.stage import FEE, PURCHASE, QUESTION, label_of, pages, role_in
from tests.harness import innerpond, prompt, quick

FOLLOW_UP = "When does the option to purchase the freehold lapse?"


def behave(body):
    text = prompt(body)
    if role_in(body) != "writer":
        return quick()
    fact = PURCHASE if FOLLOW_UP in text else FEE
    unwrapped = re.sub(r"\n  ", " ", text)
    return quick(text=f'The lease says "{fact}" [{label_of(fact, unwrapped)}]')


def lease(count):
    return samples.pdf([page.text for page in pages(count, {count - 83: FEE, 44: PURCHASE})])


async def test_the_sdk_uploads_it_asks_on_both_apis_and_follows_up_with_one_extraction(stack):
    await stack.serve(defaults={"panel": "decide"})
    stack.behave = behave
    data = await asyncio.to_thread(lease, 300)
    file = await stack.client.files.create(file=("lease.pdf", data), purpose="user_data")

    content = [{"type": "file", "file": {"file_id": file.id}}, {"type": "text", "text": QUESTION}]
    reply = await stack.ask(messages=[{"role": "user", "content": content}])
    assert reply.choices[0].message.content.endswith("lease.pdf, page 217")
    assert [(source["file"], source["page"]) for source in reply.innerpond["sources"]] == [("lease.pdf", 217)]

    inline = f"data:application/pdf;base64,{base64.b64encode(data).decode()}"
    for part in ({"file_id": file.id}, {"filename": "lease.pdf", "file_data": inline}):
        content = [{"type": "input_file", **part}, {"type": "input_text", "text": QUESTION}]
        first = await stack.client.responses.create(
            model="innerpond", input=[{"role": "user", "content": content}]
        )
        assert first.output_text.endswith("lease.pdf, page 217")
        second = await stack.client.responses.create(
            model="innerpond", input=FOLLOW_UP, previous_response_id=first.id
        )
        assert second.output_text.endswith("lease.pdf, page 44")
    assert "innerpond_file_extractions_total 1.0" in (await stack.call("GET", "/metrics"))[1]


async def test_the_command_line_reads_it_in_process_and_says_how_much(stack):
    stack.behave = behave
    (stack.folder / "lease.pdf").write_bytes(lease(100))
    done = await innerpond(
        "ask", QUESTION, "--file", "*.pdf", "--config", stack.configure(defaults={"panel": "decide"})
    )
    assert done.out.strip().endswith("lease.pdf, page 17")
    assert re.search(r"Read [\d,]+ of the files' [\d,]+ tokens \(searched\)", done.err)


async def test_auto_searches_pasted_text_that_no_window_could_hold(stack):
    await stack.serve(defaults={"panel": "decide"})
    pasted = "\n\n".join(page.text for page in pages(100))
    await stack.ask("innerpond/auto", [{"role": "user", "content": f"{QUESTION}\n\n{pasted}"}])
    assert FEE in prompt(stack.bodies[-1])

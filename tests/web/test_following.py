"""Following a debate as it runs: reloads, bad networks, stopping, and rulings."""

import asyncio
import re
from contextlib import suppress

from playwright.async_api import expect

from tests.debate.cast import kind_of, pond
from tests.harness import is_report, quick, until
from tests.web.steps import ask, error_at, go, has_status, open_debate, press, sign_in

ESCALATING = {"panel": pond(on_deadlock="escalate").model_dump(mode="json")}


class Network:
    """A relay that can go silent. Streams that were open then never hear again, and are never closed."""

    async def open(self, stack):
        self.port, self.streams, self.dead = int(stack.url.rpartition(":")[2]), set(), set()
        self.is_up = asyncio.Event()
        self.is_up.set()
        server = await asyncio.start_server(self._relay, "127.0.0.1")
        stack.exits.callback(server.close)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        return self

    def go_silent(self):
        self.is_up.clear()
        self.dead |= self.streams

    async def _relay(self, from_browser, to_browser):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self.port)

        async def pass_on(reader, writer):
            with suppress(ConnectionError):
                while data := await reader.read(1 << 16):
                    if b"/events HTTP" in data:
                        self.streams.add(to_browser)
                    await self.is_up.wait()
                    if writer not in self.dead:
                        writer.write(data)
            if writer not in self.dead:
                writer.close()

        await asyncio.gather(pass_on(from_browser, to_server), pass_on(from_server, to_browser))
        to_browser.close()


async def seconds_shown(page):
    return await page.locator(".meter", has_text="Clock").locator("progress").evaluate("bar => bar.value")


async def test_a_reload_in_mid_debate_loses_and_repeats_nothing(served, page):
    words = " ".join(f"word{n}" for n in range(40))
    served.behave = lambda body: (
        quick(text=words, tokens_per_s=20) if kind_of(body) == "initiator" else quick()
    )
    await ask(page, served)
    await expect(page.locator("#T1.live")).to_contain_text("word2")
    await page.reload()
    await expect(page.locator("#T1.live p")).to_contain_text("word0 word1 word2")
    await expect(page.locator(".badge.completed")).to_be_visible()
    await expect(page.locator("#T1 .prose p")).to_have_text(words)
    await expect(page.locator(".turn")).to_have_count(13)


async def test_the_clock_does_not_go_back_after_a_reload_in_mid_turn(served, page):
    served.behave = lambda body: quick(failure="stall")
    await ask(page, served)
    await expect(page.locator(".meters")).to_contain_text(re.compile(r"Clock [2-9][.\d]* s"))
    before = await seconds_shown(page)
    await page.reload()
    await has_status(page, "running")
    assert await seconds_shown(page) >= before


async def test_the_page_reconnects_when_its_stream_is_cut(served, page):
    async def cut(route):
        await route.fulfill(body="retry: 1000\n\n", content_type="text/event-stream")

    await page.route("**/events", cut, times=2)
    await ask(page, served)
    await expect(page.locator(".report")).to_contain_text("Next steps")


async def test_the_page_says_so_and_reconnects_when_the_network_goes_silent(served, page):
    network = await Network().open(served)
    page.hosts.add(network.url.removeprefix("http://"))
    served.behave = lambda body: quick(tokens_per_s=8) if kind_of(body) == "initiator" else quick()
    await ask(page, network)
    await expect(page.locator("#T1.live .prose")).not_to_be_empty()
    network.go_silent()
    await expect(page.get_by_role("alert")).to_contain_text("The connection to the server was lost")
    network.is_up.set()
    await has_status(page, "completed")
    await expect(page.locator(".report h2").first).to_have_text("Recommendation")
    await expect(page.get_by_role("alert")).to_have_count(0)


async def test_ruling_on_an_escalation_with_a_key(served, page):
    holder = served.with_key()
    debate = await holder.background(innerpond=ESCALATING)
    await sign_in(page, served, holder.secret, f"debates/{debate}")
    await page.get_by_label("Your ruling").fill("Move in May.")
    await press(page, "Rule, and write the answer")
    await expect(page.locator(".report")).to_contain_text("A person ruled: “Move in May.”")
    await has_status(page, "completed")


async def test_it_still_waits_for_a_ruling_after_a_blank_one_or_a_stop_and_a_resumption(served, page):
    debate = await served.background(innerpond=ESCALATING)
    await open_debate(page, served, debate, "waiting")
    calls = len(served.bodies)
    await page.get_by_label("Your ruling").fill(" ")
    await press(page, "Rule, and write the answer")
    await expect(error_at(page, "Your ruling")).to_have_text("Write your ruling first.")
    status, reply = await served.call("POST", f"/v1/debates/{debate}/resume", {"ruling": " \n"})
    assert (status, reply["error"]["param"]) == (400, "ruling")

    await press(page, "Stop the debate")
    await press(page, "Resume")
    await has_status(page, "waiting")
    assert len(served.bodies) == calls
    await press(page, "Keep both positions")
    await has_status(page, "completed")


async def test_cancel_and_resume(served, page):
    served.behave = lambda body: quick(failure="freeze" if is_report(body) else None)
    await ask(page, served)
    await until(lambda: any(map(is_report, served.bodies)))
    await press(page, "Stop the debate")
    await has_status(page, "cancelled")
    served.behave = lambda body: quick()
    await page.get_by_role("button", name="Resume").click()
    await expect(page.locator(".badge.completed")).to_be_visible()


async def test_a_typed_ruling_is_kept_and_one_from_elsewhere_is_noticed(served, page):
    debate = await served.background(innerpond=ESCALATING)
    await open_debate(page, served, debate, "waiting")
    await page.get_by_label("Your ruling").fill("Stay.")
    await go(page, "History")
    await page.locator(".entry").click()
    await expect(page.get_by_label("Your ruling")).to_have_value("Stay.")
    await served.call("POST", f"/v1/debates/{debate}/resume", {"ruling": "Move in May."})
    page.expected.add(409)
    await press(page, "Rule, and write the answer")
    await expect(page.locator(".report")).to_contain_text("A person ruled: “Move in May.”")

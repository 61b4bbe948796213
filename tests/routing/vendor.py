"""A local server that answers with whatever bytes a test says a provider would."""

import asyncio
import json

from aiohttp import web

from tests.harness import free_port

DONE = "data: [DONE]"


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def usage(prompt=100, completion=10, **more):
    return {"choices": [], "usage": {"prompt_tokens": prompt, "completion_tokens": completion, **more}}


def says(text="Yes.", **counts):
    return [delta(content=text), delta("stop"), usage(**counts), DONE]


def error(status, message="No.", headers=None, **fields):
    return web.json_response({"error": {"message": message, **fields}}, status=status, headers=headers)


class Vendor:
    """`reply(body)` returns a response, or stream items: chunks, raw lines and seconds to pause."""

    def __init__(self, reply):
        self.reply, self.requests, self.bodies, self.times = reply, [], [], []

    async def start(self, exits, tls=None):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        exits.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", port := free_port(), ssl_context=tls).start()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{port}"
        return self

    async def answer(self, request, body):
        return self.reply(body)

    async def _handle(self, request):
        self.requests.append(request)
        self.times.append(asyncio.get_running_loop().time())
        self.bodies.append(await request.json() if request.can_read_body else None)
        reply = await self.answer(request, self.bodies[-1])
        if isinstance(reply, web.Response):
            return reply
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for item in reply:
            if isinstance(item, float):
                await asyncio.sleep(item)
                continue
            if isinstance(item, dict):
                item = f"event: {item.get('type')}\r\n" * ("type" in item) + f"data: {json.dumps(item)}"
            await response.write(f"{item}\r\n\r\n".encode())
        return response


async def front(stack, provider, reply, backup=False, **settings):
    """Serves one large-tier endpoint of this provider and, if asked, a healthy medium one."""
    replies = iter(reply) if isinstance(reply, tuple) else None
    vendor = await Vendor((lambda _: next(replies)) if replies else reply).start(stack.exits)
    endpoint = {"provider": provider, "base_url": vendor.url, "model": "m", "tier": "large"}
    endpoint |= {"price": {"input": 1, "cached_input": 0.1, "output": 10}} | settings
    await stack.serve({"vendor": endpoint} | ({"backup": stack.endpoint("medium")} if backup else {}))
    return vendor

"""Runs a debate for a client who waits for it, in whichever protocol the client speaks."""

from collections.abc import AsyncIterator, Callable
from typing import Any, Protocol

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from innerpond_serving.api.gateway import Gateway
from innerpond_serving.api.replies import EventStream, WhileConnected, error_response, json_response
from innerpond_serving.errors import RequestError
from innerpond_serving.request import RunRequest
from innerpond_serving.runs.idempotency import JoinedRun, RunHandle

ID_HEADER = "x-innerpond-debate-id"


class Dialect(Protocol):
    """Writes a run in one of OpenAI's formats: chat completions or responses."""

    def body(self, run: RunHandle) -> dict[str, Any]:
        """The JSON body for a run that has ended."""

    def stream(self, run: RunHandle) -> AsyncIterator[bytes]:
        """Server-sent events, as the run goes on."""

    def stream_error(self, error: RequestError) -> bytes:
        """The last events of a stream that fails after it has begun."""


def answer(gateway: Gateway, run_request: RunRequest, dialect: Dialect, stream: bool) -> Response:
    async def respond(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            run = await gateway.service.start_once(run_request)
            if isinstance(run, JoinedRun):  # a replay is a read, which no limit on debates has counted
                read_limiter = gateway.read_limiters.of(run_request.caller)
                read_limiter.admit()
                send = read_limiter.charging(send)
        except RequestError as error:
            gateway.metrics.count_refusal(error.code)
            return await error_response(error)(scope, receive, send)

        headers = {ID_HEADER: run.id}
        try:
            with gateway.shutdown.awaiting(run):
                if stream:
                    events = EventStream(send, headers, gateway.shutdown.streams)
                    await events.send_all(dialect.stream(run), dialect.stream_error)
                else:
                    await run.wait()
                    await json_response(dialect.body(run), 200, headers)(scope, receive, send)
        except RequestError as error:
            # Money may have been spent, and the openai SDK's retry would spend it again.
            # After a rate limit or a shutdown, a retry is refused before it spends.
            is_safe_to_retry = error.status == 429 or error.code == "draining"
            if not is_safe_to_retry:
                headers["x-should-retry"] = "false"
            await error_response(error, headers)(scope, receive, send)
        finally:
            run.cancel()

    return WhileConnected(respond)


def stream_of(
    gateway: Gateway,
    debate_id: str,
    blocks: AsyncIterator[bytes],
    on_failure: Callable[[RequestError], bytes],
) -> Response:
    """For a client who only watches. The debate goes on if it leaves."""

    async def respond(scope: Scope, receive: Receive, send: Send) -> None:
        await EventStream(send, {ID_HEADER: debate_id}, gateway.shutdown.streams).send_all(blocks, on_failure)

    return WhileConnected(respond)

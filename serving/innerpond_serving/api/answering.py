"""Runs a debate for a client who waits for it, in whichever protocol the client speaks."""

from collections.abc import AsyncIterator
from typing import Any, Protocol

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from innerpond_serving.api.gateway import Gateway
from innerpond_serving.api.replies import EventStream, WhileConnected, error_response, json_response
from innerpond_serving.errors import RequestError
from innerpond_serving.request import RunRequest
from innerpond_serving.runs.idempotency import RunHandle

ID_HEADER = "x-innerpond-debate-id"


class Dialect(Protocol):
    def whole(self, reply: RunHandle) -> dict[str, Any]: ...

    def pieces(self, reply: RunHandle) -> AsyncIterator[bytes]: ...

    def failure(self, error: RequestError) -> bytes:
        """How a stream that has begun ends."""


def answer(gateway: Gateway, run_request: RunRequest, dialect: Dialect, stream: bool) -> Response:
    async def respond(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            reply = await gateway.service.start_once(run_request)
        except RequestError as error:
            gateway.metrics.count_refusal(error.code)
            return await error_response(error)(scope, receive, send)
        headers = {ID_HEADER: reply.id}
        try:
            if stream:
                await EventStream(send, headers).send_all(dialect.pieces(reply), dialect.failure)
            else:
                await reply.wait()
                await json_response(dialect.whole(reply), 200, headers)(scope, receive, send)
        except RequestError as error:  # money may have been spent, and the openai SDK would spend it again
            if error.status != 429 and error.code != "draining":  # those refuse a repeat before it spends
                headers["x-should-retry"] = "false"
            await error_response(error, headers)(scope, receive, send)
        finally:
            reply.cancel()

    return WhileConnected(respond)

"""Turns text into vectors: in this process, or at an OpenAI-compatible endpoint."""

import asyncio
import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING

import aiohttp
import numpy as np

from innerpond.events import CallFinished, CallStarted
from innerpond.memory.asking import ROLE
from innerpond.memory.ranking import Vector
from innerpond.model import Receipt, Usage, estimate_tokens
from innerpond.runtime.context import DebateContext
from innerpond_router.providers.http import proxy_for
from innerpond_router.session import Session
from innerpond_serving.config import EmbedderConfig
from innerpond_serving.request import digest
from innerpond_serving.wiring import api_key

if TYPE_CHECKING:
    from innerpond_serving.recall.bert import Bert

log = logging.getLogger("innerpond")
_LONGEST = 2000  # characters
_RETRY_LOAD_S = 300


class Unavailable(Exception):
    pass


class Refused(Unavailable):
    """The endpoint works, but will not take one of these texts."""


class Embedder:
    def __init__(self, config: EmbedderConfig) -> None:
        self._config, self._key = config, api_key("embedder", config.api_key_env)
        self.name = digest(config.model, config.base_url)
        self.is_local = config.local or not config.base_url
        self.is_metered = bool(config.base_url)
        self._thread = ThreadPoolExecutor(1, "embedder")
        self._model: Future[Bert] | None = None
        self._loaded_at = 0.0

    async def embed(self, texts: list[str], context: DebateContext | None, seconds: float) -> list[Vector]:
        """Unit vectors. Raises `Unavailable`. One that `is_metered` needs a floor to charge."""
        texts = [text[:_LONGEST] for text in texts]
        try:
            async with asyncio.timeout(seconds):
                vectors = await (
                    self._call(texts, context) if self.is_metered and context else self._compute(texts)
                )
        except TimeoutError:
            raise Unavailable("it is still loading, or too slow") from None
        return [(vector / (np.linalg.norm(vector) or 1)).astype("<f4") for vector in vectors]

    async def _compute(self, texts: list[str]) -> list[Vector]:
        has_failed = self._model and self._model.done() and self._model.exception()
        if self._model is None or (has_failed and time.monotonic() > self._loaded_at + _RETRY_LOAD_S):
            self._model, self._loaded_at = self._thread.submit(self._load), time.monotonic()
        model = self._model
        return await asyncio.wrap_future(self._thread.submit(lambda: model.result().embed(texts)))

    def _load(self) -> "Bert":
        from innerpond_serving.engines.weights import checkpoint
        from innerpond_serving.recall.bert import Bert

        try:
            return Bert(checkpoint(self._config.model))
        except Exception as error:  # a download, a file or a tokenizer: memory goes on by words either way
            log.error("The embedder cannot be loaded, so memory is searched by words alone. %s", error)
            raise Unavailable("its model cannot be loaded") from error

    async def _call(self, texts: list[str], context: DebateContext) -> list[Vector]:
        session, price = context.model, (self._config.price or Decimal(0)).scaleb(-6)
        assert isinstance(session, Session)
        most = price * sum(2 * len(text.encode()) + 8 for text in texts)
        if most > max(session.usd_left - context.allowance.keep_usd, Decimal(0)):
            raise Unavailable("the cost cap leaves no room for it")
        session.budget.reserve(most)
        session.meter.attempts += 1
        now, tokens = asyncio.get_running_loop().time, sum(map(estimate_tokens, texts))
        began, cost = now(), min(most, price * tokens)
        receipt = Receipt(
            turn=ROLE,
            role=ROLE,
            endpoint="embedder",
            model=self._config.model,
            tier="small",
            reason="It is the embedder.",
            status="interrupted",
            usage=Usage(tokens),
            estimated=True,
            cost_usd=cost,
            start_s=began - session.meter.began_at,
            ttft_s=None,
            duration_s=0,
            id=session.meter.attempts,
            choice="best",
            held_usd=most,
            large_usd=cost,
        )
        context.record(CallStarted(receipt))
        receipt = replace(receipt, status="cancelled")
        try:
            await context.stored()
            vectors, counted = await self._post(texts)
            receipt = replace(_charged(receipt, counted, price) if counted else receipt, status="ok")
            return vectors
        except Refused:
            receipt = replace(_charged(receipt, 0, price), status="rejected")
            raise
        except Unavailable:
            receipt = replace(receipt, status="server_error")
            raise
        finally:
            session.budget.settle(most, receipt.held_usd)
            context.record(CallFinished(replace(receipt, duration_s=now() - began), (), ""))

    async def _post(self, texts: list[str]) -> tuple[list[Vector], int]:
        url = f"{(self._config.base_url or '').rstrip('/')}/embeddings"
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        try:
            async with (
                aiohttp.ClientSession(proxy=proxy_for(url, self.is_local)) as http,
                http.post(
                    url,
                    json={"model": self._config.model, "input": texts},
                    headers=headers,
                    allow_redirects=False,
                ) as reply,
            ):
                if reply.status != 200:
                    kind = Refused if reply.status in (400, 413, 422) else Unavailable
                    raise kind(f"it answered HTTP {reply.status}")
                body = await reply.json(content_type=None)
            vectors = np.array(
                [row["embedding"] for row in sorted(body["data"], key=lambda row: row.get("index", 0))], "<f4"
            )
            if (
                vectors.ndim != 2
                or len(vectors) != len(texts)
                or not (vectors.size and np.isfinite(vectors).all())
            ):
                raise ValueError
            return list(vectors), max(0, int((body.get("usage") or {}).get("prompt_tokens") or 0))
        except aiohttp.ClientError:
            raise Unavailable("it cannot be reached") from None
        except (ValueError, TypeError, KeyError, AttributeError):
            raise Unavailable("its reply was malformed") from None


def _charged(receipt: Receipt, tokens: int, price: Decimal) -> Receipt:
    cost = price * tokens
    return replace(
        receipt, usage=Usage(tokens), estimated=False, cost_usd=cost, held_usd=cost, large_usd=cost
    )

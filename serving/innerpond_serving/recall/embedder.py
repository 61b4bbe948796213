"""Turns text into vectors: in this process, or at an OpenAI-compatible endpoint."""

import asyncio
import logging
import ssl
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from innerpond.memory.asking import ROLE
from innerpond.memory.ranking import Vector
from innerpond.model import CallLimits, Charge, Purchase, Usage, estimate_tokens
from innerpond.runtime.affordability import spendable_usd
from innerpond.runtime.context import DebateContext
from innerpond_router.providers.http import proxy_for
from innerpond_serving.config import EmbedderConfig
from innerpond_serving.request import digest
from innerpond_serving.wiring import api_key

if TYPE_CHECKING:
    from openai.types import CreateEmbeddingResponse

    from innerpond_serving.recall.bert import Bert

log = logging.getLogger("innerpond")
_LONGEST_TEXT = 2000  # characters
_RETRY_LOAD_S = 300
_USUAL_HEADERS = ("Accept", "Content-Type", "User-Agent")


class Unavailable(Exception):
    """The embedder gave no vectors. The message says why."""


class Refused(Unavailable):
    """The endpoint works, but will not take one of these texts."""


@dataclass(frozen=True)
class Payer:
    """The run that an embedding is charged to, and what it may use."""

    context: DebateContext
    limits: CallLimits


class Embedder:
    """The configured embedding model."""

    def __init__(self, config: EmbedderConfig) -> None:
        self.name = digest(config.model, config.base_url)  # stored with each vector
        self.is_local = config.local or not config.base_url
        self.is_metered = bool(config.base_url)
        self._model: _RemoteModel | _InProcessModel
        if config.base_url:
            self._model = _RemoteModel(config, config.base_url)
        else:
            self._model = _InProcessModel(config.model)

    async def embed(self, texts: list[str], payer: Payer | None, seconds: float) -> list[Vector]:
        """Unit vectors. Raises `Unavailable`. One that `is_metered` needs a payer."""
        try:
            async with asyncio.timeout(seconds):
                vectors = await self._model.embed([text[:_LONGEST_TEXT] for text in texts], payer)
        except TimeoutError:
            raise Unavailable("it is still loading, or too slow") from None
        return [_normalised(vector) for vector in vectors]


class _InProcessModel:
    """A BERT model on a thread of its own, loaded at its first use. It costs nothing."""

    def __init__(self, model: str) -> None:
        self._name = model
        self._thread = ThreadPoolExecutor(1, "embedder")
        self._loading: Future[Bert] | None = None
        self._retry_at = 0.0

    async def embed(self, texts: list[str], payer: Payer | None) -> list[Vector]:
        has_failed = self._loading and self._loading.done() and self._loading.exception()
        if self._loading is None or (has_failed and time.monotonic() > self._retry_at):
            self._loading = self._thread.submit(self._load)
            self._retry_at = time.monotonic() + _RETRY_LOAD_S
        loading = self._loading
        return await asyncio.wrap_future(self._thread.submit(lambda: loading.result().embed(texts)))

    def _load(self) -> "Bert":
        from innerpond_serving.engines.weights import checkpoint
        from innerpond_serving.recall.bert import Bert

        try:
            return Bert(checkpoint(self._name))
        except Exception as error:  # a download, a file or a tokenizer: memory goes on by words either way
            log.error("The embedder cannot be loaded, so memory is searched by words alone. %s", error)
            raise Unavailable("its model cannot be loaded") from error


class _RemoteModel:
    """An embeddings API. Each request goes through its payer's meter, as a model's call does."""

    def __init__(self, config: EmbedderConfig, url: str) -> None:
        import openai  # noqa: F401 - it is slow to import, so not in the middle of a debate

        self._config = config
        self._url = url
        self._key = api_key("embedder", config.api_key_env)
        self._usd_per_token = (config.price or Decimal(0)).scaleb(-6)

    async def embed(self, texts: list[str], payer: Payer | None) -> list[Vector]:
        assert payer is not None
        context = payer.context
        purchase = self._purchase(texts)
        if purchase.most_usd > spendable_usd(context.model, payer.limits):
            raise Unavailable("the cost cap leaves no room for it")
        reservation = context.reserve(purchase)
        charge = purchase.assumed_charge("cancelled")
        try:
            await context.stored()
            await context.may_go_on()
            vectors, tokens = await self._request(texts)
            charge = purchase.assumed_charge("ok")
            if tokens > 0:
                charge = Charge("ok", Usage(tokens), self._usd_per_token * tokens)
            return vectors
        except Refused:
            charge = Charge("rejected", Usage(), Decimal(0))
            raise
        except Unavailable:
            charge = purchase.assumed_charge("server_error")
            raise
        finally:
            context.settle(reservation, charge)

    def _purchase(self, texts: list[str]) -> Purchase:
        most_tokens = sum(2 * len(text.encode()) + 8 for text in texts)
        likely_tokens = sum(map(estimate_tokens, texts))
        return Purchase(
            turn=ROLE,
            role=ROLE,
            endpoint="embedder",
            model=self._config.model,
            tier="small",
            reason="It is the embedder.",
            choice="best",
            most_usd=self._usd_per_token * most_tokens,
            assumed_usage=Usage(likely_tokens),
            assumed_usd=self._usd_per_token * likely_tokens,
        )

    async def _request(self, texts: list[str]) -> tuple[list[Vector], int]:
        """The vectors, and the tokens that the endpoint counted, or 0."""
        import openai

        http = openai.DefaultAsyncHttpxClient(
            proxy=proxy_for(self._url, self._config.local),
            trust_env=False,
            verify=_system_certificates(),
            follow_redirects=False,  # a redirect could carry private text anywhere
        )
        try:
            async with openai.AsyncOpenAI(
                base_url=self._url, api_key="unused", max_retries=0, http_client=http
            ) as client:
                # The SDK takes headers from OPENAI_* variables, which are not meant for this endpoint.
                headers: dict[str, str | openai.Omit] = {
                    name: openai.omit for name in client.default_headers if name not in _USUAL_HEADERS
                }
                headers["Authorization"] = f"Bearer {self._key}" if self._key else openai.omit
                reply = await client.embeddings.create(
                    model=self._config.model, input=texts, encoding_format="float", extra_headers=headers
                )
            return _read_reply(reply, len(texts))
        except openai.APIStatusError as error:
            kind = Refused if error.status_code in (400, 413, 422) else Unavailable
            raise kind(f"it answered HTTP {error.status_code}") from None
        except openai.APIConnectionError:
            raise Unavailable("it cannot be reached") from None
        except (openai.APIError, ValueError, TypeError, AttributeError):  # the SDK does not check replies
            raise Unavailable("its reply was malformed") from None


def _normalised(vector: Vector) -> Vector:
    length = np.linalg.norm(vector) or 1  # a zero vector stays as it is
    return (vector / length).astype("<f4")


def _read_reply(reply: "CreateEmbeddingResponse", count: int) -> tuple[list[Vector], int]:
    rows = sorted(reply.data, key=lambda row: row.index or 0)
    vectors = np.array([row.embedding for row in rows], "<f4")
    if vectors.ndim != 2 or len(vectors) != count or not (vectors.size and np.isfinite(vectors).all()):
        raise ValueError("expected one vector for each text")
    tokens = reply.usage.prompt_tokens if reply.usage else 0
    return list(vectors), int(tokens or 0)


@cache
def _system_certificates() -> ssl.SSLContext:
    return ssl.create_default_context()

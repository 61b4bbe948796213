"""Asks every endpoint each question once, within a cap."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial

from innerpond.auto import answers, trials
from innerpond.events import CallFinished, CallStarted, Event
from innerpond.model import CallLimits, ModelError, Terms
from innerpond.request import Request
from innerpond.runtime.context import DebateContext
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.router import Router
from innerpond_router.session import Session
from innerpond_serving.request import digest
from innerpond_serving.tuning.replies import Replies, StoredReply
from innerpond_serving.tuning.sheet import GradedAnswer

_MOST_AT_ONCE = 8
_MOST_FAILURES = 5  # in a row, after which an endpoint is left for the next run
_REQUEST_FAULTS = ("rejected", "context_length_exceeded")  # which say nothing of the next question
_NO_DEADLINE_S = 1e9

Job = tuple[str, Endpoint]  # a question, and who is to answer it


class AnswerCollector:
    """Makes the calls whose replies are not stored yet.

    The cap in `terms` covers earlier runs too, and its deadline is for each call.
    """

    def __init__(self, router: Router, terms: Terms, replies: Replies) -> None:
        self.endpoints = {state.endpoint.name: state.endpoint for state in router.states_for(terms.privacy)}
        self.errors: dict[str, str] = {}  # each endpoint's latest
        self.is_at_cap = False
        self._replies = replies
        self._call_s = terms.deadline_s
        left = max(terms.max_cost_usd - replies.spent, Decimal(0))
        self._session = Session(router, replace(terms, max_cost_usd=left, deadline_s=_NO_DEADLINE_S))
        self._failures: Counter[str] = Counter()
        self._held: dict[int, Decimal] = {}  # the money reserved for each call in flight

    async def ask_all(self, questions: Sequence[str], on_progress: Callable[[int], None]) -> None:
        """`on_progress` gets the number of replies that are in."""
        missing = self._missing(questions)
        done = len(questions) * len(self.endpoints) - len(missing)
        on_progress(done)
        # A call that waited in the router's queue would use up its deadline there.
        slots = {name: asyncio.Semaphore(each.max_concurrency) for name, each in self.endpoints.items()}

        async def work(jobs: Iterator[Job]) -> None:
            nonlocal done
            for question, endpoint in jobs:
                if self.is_at_cap:
                    return
                async with slots[endpoint.name]:
                    is_stored = await self._ask(question, endpoint)
                if is_stored:
                    done += 1
                    on_progress(done)

        shared_jobs = iter(missing)
        async with asyncio.TaskGroup() as workers:
            for _ in range(_MOST_AT_ONCE):
                workers.create_task(work(shared_jobs))
        # Once more, singly: a call may have lacked only the money that others had reserved.
        self.is_at_cap = False
        await work(iter(self._missing(questions)))

    async def marks(self, labels: Mapping[str, str]) -> dict[str, dict[str, GradedAnswer]]:
        """Grades the stored replies. The result is keyed by endpoint, and then by question."""
        marks: dict[str, dict[str, GradedAnswer]] = {name: {} for name in self.endpoints}
        for name, endpoint in self.endpoints.items():
            for question, label in labels.items():
                reply = self._replies.get(_key(question, endpoint))
                if reply is None:
                    continue
                form = (await trials.read_trial(Request(question), reply.text, reply.is_cut)).normal_form
                is_right = form is not None and answers.matches_label(form, label)
                usd = endpoint.price.cost(reply.usage) * endpoint.price_rate(endpoint.price_tier)
                marks[name][question] = GradedAnswer(form, is_right, float(usd))
        return marks

    def _missing(self, questions: Sequence[str]) -> list[Job]:
        """Question by question, so that a run that is stopped leaves whole rows."""
        jobs = [(question, endpoint) for question in questions for endpoint in self.endpoints.values()]
        return [job for job in jobs if self._replies.get(_key(*job)) is None]

    async def _ask(self, question: str, endpoint: Endpoint) -> bool:
        """Returns whether a reply was stored."""
        name = endpoint.name
        if self._failures[name] >= _MOST_FAILURES:
            return False
        session = self._session
        if name not in session.endpoints:
            self.errors[name] = "it is drained."
            return False
        context = DebateContext(Request(question), session, partial(self._store, _key(question, endpoint)))
        limits = CallLimits(keep_s=session.seconds_left - self._call_s)
        try:
            await context.call(trials.vote_call(context, name), limits)
        except ModelError as error:
            if error.code == "budget":
                self.is_at_cap = True
                return False
            self.errors[name] = str(error)
            if error.code not in _REQUEST_FAULTS:
                self._failures[name] += 1
            return False
        self._failures[name] = 0
        return True

    def _store(self, key: str, event: Event) -> None:
        """A call's worst case is entered before it is sent, so that a kill cannot hide it from the cap."""
        match event:
            case CallStarted(receipt):
                self._held[receipt.id] = receipt.held_usd
                self._replies.add(receipt.held_usd)
            case CallFinished(receipt):
                reply = None
                if receipt.status == "ok":
                    reply = StoredReply(key, event.output.strip(), event.finish == "length", receipt.usage)
                self._replies.add(receipt.held_usd - self._held.pop(receipt.id), reply)


def _key(question: str, endpoint: Endpoint) -> str:
    """A digest of all that shapes a reply, so that a new price, tier, address or label needs no new call."""
    settings = (endpoint.reasoning_effort, sorted(endpoint.extra_body.items()))
    return digest(question, answers.ASK, endpoint.name, endpoint.model, settings)[:24]

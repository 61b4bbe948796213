"""A dry run of a request: the checks that starting it would make, and a forecast."""

import asyncio
from dataclasses import asdict, replace
from typing import Any

from innerpond.events import DebateStarted
from innerpond.evidence.pasted import pasted_files, without_pasted
from innerpond.forecast import forecast
from innerpond.library import FileText
from innerpond.model import estimate_tokens
from innerpond.panels.schema import Panel
from innerpond.runtime.view import DebateView
from innerpond.sources import OpenedFile
from innerpond.transcript import Transcript
from innerpond_router.session import Session
from innerpond_serving.catalog import direct_tier
from innerpond_serving.request import RunRequest, cache_salt
from innerpond_serving.runs.preflight import preflight
from innerpond_serving.runs.snapshot import Snapshot
from innerpond_serving.store import quota
from innerpond_serving.store.database import Store


async def dry_run(
    snapshot: Snapshot, store: Store, run_request: RunRequest, start: DebateStarted
) -> dict[str, Any]:
    """Raises `RequestError`. For `auto`, the forecast is of the default panel."""
    panel = snapshot.catalog.panel_that_may_run(start)
    transcript = Transcript([start])
    key = run_request.caller.key
    has_limit = key is not None and key.limits_spend
    claim = preflight(Session(snapshot.router, start.terms), transcript, panel, forecast=has_limit)
    terms = start.terms
    if key and has_limit:
        terms = replace(terms, max_cost_usd=await store.read(quota.would_grant, key, claim))

    session = Session(snapshot.router, terms, cache_salt=cache_salt(run_request.caller.tenant))
    view = DebateView.of(without_pasted(start.request, panel), transcript, session)
    files = await asyncio.to_thread(_files, run_request, panel)
    expected = await forecast(session, view, panel, direct_tier(start.model), files)
    return asdict(expected) | {
        "max_cost_usd": str(terms.max_cost_usd),
        "is_lowered_by_key": terms.max_cost_usd < start.terms.max_cost_usd,
        "deadline_s": terms.deadline_s,
        "notes": run_request.notes,
    }


def _files(run_request: RunRequest, panel: Panel | None) -> list[OpenedFile]:
    """Its attachments, and its long pasted text."""
    files = []
    for attachment in run_request.request.files:
        text = run_request.texts.get(attachment.id)
        if text:
            files.append(OpenedFile(attachment.name, FileText(attachment.name, text.passages).tokens))
    for name, page in pasted_files(run_request.request, panel).items():
        files.append(OpenedFile(name, estimate_tokens(page.text)))
    return files

"""Offers the operator's tools to speakers, and runs the calls that they make."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import orjson

from innerpond.events import ToolUsed, Turn
from innerpond.evidence.excerpts import excerpt
from innerpond.model import (
    TOOL_CHOICE,
    Call,
    CallLimits,
    Charge,
    ModelError,
    Purchase,
    ToolCall,
    Tools,
    Usage,
)
from innerpond.panels.schema import Panel
from innerpond.prompting import prompts
from innerpond.runtime.affordability import spendable_usd
from innerpond.runtime.context import DebateContext
from innerpond.sources import Source, ToolUse
from innerpond.toolbox import Tool, ToolError

MOST_ROUNDS = 2  # of one turn
_MOST_AT_ONCE = 4  # of one reply
_MOST_IN_A_DEBATE = 24
_RESULT_TOKENS = 1000
_MOST_ARGUMENT_CHARS = 8000
_LONGEST_OFFER_S = 15.0
_TIME_TO_OFFER = 0.1  # of what is left
_LEAST_S = 0.5
_LOOK_UP_TURN = "L"
_LOOK_UP_TOKENS = 300
_SERVER_IS_DOWN = ("timeout", "unreachable")

_MAY_CALL = (
    "Before you speak, call the tools for any fact or sum that your case rests on and that the sources "
    "do not give yet. Make the calls together, and write nothing else with them."
)
_MAY_ONLY_CALL = (
    "Do not do that yet. First call the tools for any fact or sum that you will need and that the sources do "
    "not give. If there is none, reply: None."
)


async def open_toolbox(context: DebateContext, panel: Panel) -> None:
    if context.toolbox is None or not panel.tools or context.transcript.concluded:
        return
    seconds = min(context.model.seconds_left * _TIME_TO_OFFER, _LONGEST_OFFER_S)
    offer = await context.toolbox.offer(panel.tools, seconds)
    context.tools = offer.tools
    for fault in offer.faults:
        context.degrade(fault)


def with_tools(context: DebateContext, call: Call, limits: CallLimits) -> Call | None:
    """The call that lets a speaker use tools. None if the terms leave no room for that and its turn too."""
    spendable = spendable_usd(context.model, limits)
    tools = [tool for tool in _working(context) if tool.price_usd <= spendable]
    if not tools or context.were_tools_refused or _calls_made(context) >= _MOST_IN_A_DEBATE:
        return None
    functions = tuple(
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters} for tool in tools
    )
    offering = replace(call, tools=Tools(functions), is_one_off=True)
    order = _MAY_CALL
    if is_constrained(call):
        order = _MAY_ONLY_CALL
        offering = replace(
            offering,
            turn=_LOOK_UP_TURN,
            response_format=None,
            lead_ins=(),
            stop=(),
            max_tokens=_LOOK_UP_TOKENS,
        )
    offering = replace(offering, messages=prompts.with_order_added(call.messages, order))

    quote = context.quote(offering, limits)
    if quote is None:
        return None
    if 2 * quote.most_usd > spendable:
        context.was_limited_by_cap = True
        context.degrade("Some speakers were offered no tools, to stay within the cost cap.")
        return None
    if 2 * quote.seconds > context.model.seconds_left - limits.keep_s and not quote.is_guess:
        context.degrade("Some speakers were offered no tools, to meet the deadline.")
        return None
    return offering


def note_failure(context: DebateContext, turn: Turn, error: ModelError) -> None:
    """Records that a call which offered tools has failed. After a refusal they are not offered again."""
    if error.code != "rejected":
        context.degrade(f"{turn.id} ({turn.role}) could not use the tools: {error}")
    elif not context.were_tools_refused:
        context.were_tools_refused = True
        context.degrade(f"The speakers went on without the tools, which were refused: {error}")


def is_constrained(call: Call) -> bool:
    """Whether a schema or a grammar rules out tool calls, which then need a call of their own."""
    return bool(call.response_format or call.lead_ins)


class ToolRunner:
    """Runs one turn's tool calls. Each leaves a result or a failure in the evidence."""

    def __init__(self, context: DebateContext, turn: Turn, reader: str, limits: CallLimits) -> None:
        self._context = context
        self._turn = turn
        self._reader = reader
        self._limits = limits

    async def run(self, calls: Sequence[ToolCall]) -> None:
        distinct = {(call.name, call.arguments): call for call in calls}
        async with asyncio.TaskGroup() as work:
            for call in list(distinct.values())[:_MOST_AT_ONCE]:
                work.create_task(self._run_one(call))

    async def _run_one(self, call: ToolCall) -> None:
        context = self._context
        tool = next((tool for tool in context.tools if tool.name == call.name), None)
        arguments = _parsed(call.arguments)
        use = ToolUse(
            turn=self._turn.id,
            reader=self._reader,
            tool=call.name[:64],
            arguments=json.dumps(arguments, ensure_ascii=False, sort_keys=True),
        )
        if tool is None:
            context.record(ToolUsed(replace(use, arguments="{}", failure="There is no such tool.")))
        elif arguments is None:
            context.record(ToolUsed(replace(use, failure="Its arguments must be one short JSON object.")))
        else:
            async with context.tool_locks.setdefault((use.tool, use.arguments), asyncio.Lock()):
                await self._reuse_or_buy(tool, arguments, use)

    async def _reuse_or_buy(self, tool: Tool, arguments: Mapping[str, Any], use: ToolUse) -> None:
        """A debate makes the same call only once, whoever asks for it."""
        context = self._context
        for earlier in context.transcript.evidence.tool_uses:
            if (earlier.tool, earlier.arguments) == (use.tool, use.arguments):
                context.record(ToolUsed(replace(use, label=earlier.label, failure=earlier.failure)))
                return
        refusal = self._refusal(tool)
        if refusal:
            context.degrade(f"A tool call was not made, {refusal}.")
            context.record(ToolUsed(replace(use, failure=f"It was not called, {refusal}.")))
        else:
            await self._buy(tool, arguments, use)

    def _refusal(self, tool: Tool) -> str:
        if _calls_made(self._context) >= _MOST_IN_A_DEBATE:
            return f"since a debate may make only {_MOST_IN_A_DEBATE}"
        if tool.price_usd > spendable_usd(self._context.model, self._limits):
            self._context.was_limited_by_cap = True
            return "to stay within the cost cap"
        if self._seconds() < _LEAST_S:
            return "to meet the deadline"
        return ""

    def _seconds(self) -> float:
        """Half of this step's share of the time, so that a tool which hangs costs no later step."""
        limits = self._limits
        return (self._context.model.seconds_left - limits.keep_s) / (2 * max(limits.steps_left, 1))

    async def _buy(self, tool: Tool, arguments: Mapping[str, Any], use: ToolUse) -> None:
        context = self._context
        assert context.toolbox is not None
        purchase = self._purchase(tool)
        reservation = context.reserve(purchase)
        charge = Charge("cancelled", Usage(), Decimal(0))
        try:
            await context.stored()
            await context.may_go_on()
            charge = purchase.assumed_charge("cancelled")
            text = await context.toolbox.run(tool, arguments, self._seconds())
            charge = Charge("ok", Usage(), tool.price_usd)
            query = f"{' '.join(map(str, arguments.values()))}\n{context.request.question[-500:]}"
            text = excerpt(text, query, _RESULT_TOKENS)
            source = Source(context.transcript.evidence.next_label(), text, tool=tool.name)
            # Recorded with its receipt, before anything is awaited, so that a crash keeps both or neither.
            context.record(ToolUsed(replace(use, label=source.label), source))
        except ToolError as error:
            charge = Charge(error.status, Usage(), tool.price_usd if error.was_sent else Decimal(0))
            context.record(ToolUsed(replace(use, failure=str(error))))
            context.degrade(f"A call of the tool `{tool.name}` gave no result ({error.status}).")
        finally:
            context.settle(reservation, charge)

    def _purchase(self, tool: Tool) -> Purchase:
        return Purchase(
            turn=self._turn.id,
            role=self._turn.role,
            endpoint=tool.server,
            model=tool.name,
            tier="small",
            reason="A speaker called this tool.",
            choice=TOOL_CHOICE,
            most_usd=tool.price_usd,
            assumed_usage=Usage(),
            assumed_usd=tool.price_usd,
        )


def _working(context: DebateContext) -> list[Tool]:
    """The tools still on offer. One that has hung, or could not be reached, is not tried again."""
    receipts = context.transcript.receipts
    down = {
        receipt.model for receipt in receipts if receipt.is_of_a_tool and receipt.status in _SERVER_IS_DOWN
    }
    return [tool for tool in context.tools if tool.name not in down]


def _calls_made(context: DebateContext) -> int:
    transcript = context.transcript
    return sum(receipt.is_of_a_tool for receipt in (*transcript.receipts, *transcript.open_calls.values()))


def _parsed(arguments: str) -> dict[str, Any] | None:
    if len(arguments) > _MOST_ARGUMENT_CHARS:
        return None
    try:
        parsed = orjson.loads(arguments or "{}")
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None

"""Finds out what one endpoint can do, by making a debate's kinds of call through the router."""

from dataclasses import dataclass, field, replace
from decimal import Decimal

from innerpond.model import NO_LIMITS, Call, Message, ModelError, Reply, Terms, Tools
from innerpond.prompting import calls, prompts
from innerpond.request import Request
from innerpond.runtime.context import DebateContext
from innerpond.text import structured
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.providers import options
from innerpond_router.providers.attempt import Attempt, Transport
from innerpond_router.router import Router
from innerpond_router.session import Session

_CAP_USD = Decimal(5)  # only reserved: the calls are a few words long
_ANSWER_TOKENS = 1600  # what a debate's answer may ask for
_ANSWER_TOKENS_ON_A_CPU = 256
_SECONDS = 60
_SECONDS_ON_A_CPU = 300
_QUESTION = "What is 17 times 3? Reply with the number alone."
_TOOLS = Tools(
    (
        {
            "name": "get_weather",
            "description": "The weather in a city now.",
            "parameters": {
                "type": "object",
                "properties": {"city": {"type": "string"}},
                "required": ["city"],
            },
        },
    )
)
_TOOL_REMEDIES = {
    "vllm": "Start it with --enable-auto-tool-choice and the model's --tool-call-parser.",
    "llamacpp": "Use a model whose chat template has tools, and start llama-server with --jinja.",
}


@dataclass
class ProbeResult:
    """What an endpoint did. Each of its abilities is a word or two, for a table."""

    problem: str = ""  # why no debate can use it
    streams: str = "-"
    schema: str = "-"
    tools: str = "-"
    thinking: str = "-"
    advice: list[str] = field(default_factory=list)
    cost_usd: Decimal = Decimal(0)


class Prober:
    """Tries one endpoint. It stands between the router and the transport, to see each attempt."""

    def __init__(self, endpoint: Endpoint, provider: str, transport: Transport) -> None:
        self._endpoint = endpoint
        self._provider = provider
        self._transport = transport
        self._router = Router([endpoint], self)
        self._attempts: list[Attempt] = []
        self._result = ProbeResult()

    async def send(self, attempt: Attempt) -> None:
        self._attempts.append(attempt)
        await self._transport.send(attempt)

    async def run(self) -> ProbeResult:
        result = self._result
        try:
            await self._complete(self._turn("Give the number, and then count from it to 200."))
            turn = self._attempts[-1]
            await self._complete(self._answer(Request(_QUESTION)))
            answer = self._attempts[-1]
        except ModelError as error:
            result.problem = f"{error}{self._remedy(str(error))}"
            return result
        self._judge_limit(turn)
        self._judge_stream(answer)
        self._judge_thinking(turn, answer)
        await self._try_schema()
        await self._try_tools()
        return result

    def _context(self, request: Request) -> DebateContext:
        seconds = _SECONDS_ON_A_CPU if self._endpoint.preset.slow_prefill else _SECONDS
        return DebateContext(request, Session(self._router, Terms(_CAP_USD, seconds, prefer="quality")))

    def _turn(self, task: str) -> Call:
        messages = prompts.messages(Request(_QUESTION), [], task)
        return Call(
            "check", "check", messages, self._endpoint.tier, max_tokens=48, temperature=0.7, is_routine=True
        )

    def _answer(self, request: Request) -> Call:
        # A small model may use all that it is given.
        tokens = _ANSWER_TOKENS_ON_A_CPU if self._endpoint.preset.slow_prefill else _ANSWER_TOKENS
        call = calls.for_direct_answer(self._context(request).view(), self._endpoint.tier, tokens)
        return replace(call, restartable=True)

    async def _complete(self, call: Call) -> Reply:
        context = self._context(Request(_QUESTION))
        try:
            reply = await context.call(call, NO_LIMITS)
        finally:
            self._result.cost_usd += context.transcript.cost_usd
        self._advise_on_refusals(call)
        return reply

    def _advise(self, advice: str) -> None:
        if advice not in self._result.advice:
            self._result.advice.append(advice)

    def _advise_on_refusals(self, call: Call) -> None:
        """Names the options that the endpoint refused. The router retried without them, as when serving."""
        *earlier, last = [attempt for attempt in self._attempts if attempt.call.messages is call.messages]
        refused = {name for attempt in earlier for name in attempt.options.used} & set(last.options.waived)
        if set(last.options.waived) >= options.OURS - options.EFFORT:
            if refused:
                names = ", ".join(sorted(map(_field_name, refused)))
                self._advise(f"It refused one of {names}, and did not say which. List that one under `omit`.")
            return
        for name in sorted(refused):
            self._advise(f"It refuses {_field_name(name)}, so {options.option(name).without_it}.")

    def _judge_limit(self, turn: Attempt) -> None:
        if turn.usage and turn.usage.completion_tokens > 2 * (turn.call.max_tokens + turn.thinking.tokens):
            self._advise(
                "It writes past the token limit. If it wants the newer name, add `omit: [max_tokens]`."
            )

    def _judge_stream(self, answer: Attempt) -> None:
        self._result.streams = "no" if answer.came_whole else "yes"
        if answer.came_whole:
            self._advise("It sends each reply whole. If a proxy is in between, turn off its buffering.")
        if not answer.is_exact:
            self._advise("It reports no usage, so its receipts are estimates.")
        endpoint = self._endpoint
        if endpoint.price_rate(answer.price_tier) > max(endpoint.price_rate(endpoint.price_tier), Decimal(1)):
            self._advise(
                f"It bills the tier `{answer.price_tier}`, not `{endpoint.price_tier}`. Check any proxy."
            )

    def _judge_thinking(self, turn: Attempt, answer: Attempt) -> None:
        result = self._result
        if turn.thinking_tokens > 1:
            result.thinking = "always"
            self._advise("It cannot stop thinking, so briefs and turns on it take longer and cost more.")
        elif answer.thinking_tokens > 1:
            result.thinking = "in answers"
        else:
            result.thinking = "off" if answer.thinking.effort == "none" else "none seen"
        is_a_surprise = self._endpoint.preset.thinks == "unknown" and self._endpoint.reasoning_tokens is None
        if result.thinking in ("always", "in answers") and is_a_surprise:
            self._advise("Set `reasoning_tokens: 4096`, or its first call after each start may be cut short.")

    async def _try_schema(self) -> None:
        form = structured.response_format("product", {"product": structured.choice(["fifty-one", "other"])})
        try:
            reply = await self._complete(replace(self._turn("Reply in JSON."), response_format=form))
        except ModelError as error:
            self._result.schema = "no"
            self._advise(f"A call with a schema failed: {error}")
            return
        # Only the schema has these words, so a server that dropped it cannot have guessed them.
        if structured.read(reply.text).get("product") not in ("fifty-one", "other"):
            self._result.schema = "no"
            self._advise(
                "It did not follow a schema. With `omit: [response_format]` schemas go in the prompt."
            )
        elif "own_schema" in self._attempts[-1].options.used:
            self._result.schema = "yes"
        else:
            self._result.schema = "by prompt"

    async def _try_tools(self) -> None:
        remedy = _TOOL_REMEDIES.get(self._provider, "Use another model if `tier/*` must call tools.")
        call = self._answer(Request("What is the weather in Paris now? Use the tool.", tools=_TOOLS))
        call = replace(call, max_tokens=128)
        self._result.tools = "no"
        try:
            reply = await self._complete(call)
            if not reply.tool_calls:
                self._advise(f"It answered in words where it should have called a tool. {remedy}")
                return
            results = [Message("tool", ("Sunny, 21 C.",), tool_call_id=made.id) for made in reply.tool_calls]
            messages = (*call.messages, Message("assistant", (reply.text,), reply.tool_calls), *results)
            await self._complete(replace(call, messages=messages))
        except ModelError as error:
            self._advise(f"A call with a tool failed: {error} {remedy}")
            return
        self._result.tools = "yes"

    def _remedy(self, problem: str) -> str:
        tiers = self._endpoint.preset.price_tiers
        if tiers and tiers.field in problem:
            return f" Set the value that it takes in `extra_body`, or add `omit: [{tiers.field}]`."
        if "API key was refused" in problem:
            return " Check the variable that `api_key_env` names."
        if "unexpected endpoint" in problem.lower():
            return " `base_url` usually ends in /v1."
        return ""


def _field_name(option: str) -> str:
    name, _, value = option.partition("=")
    if value:
        return f"the thinking setting `{value}`"
    names = {
        "chat": "chat completions",
        "role_temperature": "`temperature`",
        "own_schema": "JSON schemas",
        "own_json_object": "JSON mode",
        "system_role": "a system message",
    }
    return names.get(name, f"`{name}`")

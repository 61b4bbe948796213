"""Spots a message that needs no debate: a greeting, or a request to reword the last answer."""

import re

from innerpond.auto.triage import COORDINATOR
from innerpond.events import DebateCompleted, ModeChosen
from innerpond.model import Call, CallLimits, Message, ModelError, estimate_tokens
from innerpond.panels.schema import Panel
from innerpond.prompting import calls, prompts
from innerpond.report.answer import answer_directly
from innerpond.request import Request
from innerpond.runtime.affordability import least_usd
from innerpond.runtime.context import DebateContext
from innerpond.text import structured

_LONGEST = 30  # tokens
_LONGEST_UNKNOWN_GREETING = 6
_SORTING_S = 5.0
_MOST_EARLIER_CHARS = 300

# A message made of nothing but these words is sure. Chinese has no spaces, so any run of them counts.
_GREETING = (
    r"hi|hello|hey|good (?:morning|afternoon|evening)|thanks|thank you|thx|cheers|bye|goodbye|how are you"
    r"|hola|gracias|bonjour|merci|hallo|danke|ciao|你好|您好|嗨|早上好|谢谢|多谢|再见"
)
_REWORK = (
    r"shorter|shorten|briefer|brief|briefly|concise|simpler|simplify|reword|rephrase|summari[sz]e|tl;?dr|translate"
    r"|bullets?|one (?:sentence|line|paragraph)|plain english"
    r"|(?:in|into|to) (?:english|spanish|french|german|italian|portuguese|chinese|japanese|korean|russian)"
    r"|简短|短一?点|简洁|精简|缩短|总结|翻译|换个说法|用[中英日]文"
)
_FILLER = (
    r"please|pls|ok|okay|great|there|all|everyone|so|very|much|a|lot|bit|little|more|now|and|can|could|would|you"
    r"|make|say|put|give|me|it|that|this|the|your|last|answer|again|as|in|points|version"
    r"|请|好的|了|啊|呀|吧|吗|再|一?[点些下]|把|它|说|回答|成[中英日]文"
)
_TOKEN = re.compile(
    rf"(?P<rework>{_REWORK})(?![a-z])|(?P<greeting>{_GREETING})(?![a-z])|(?:{_FILLER})(?![a-z])|(?P<other>\w+)"
)
_A_FILE = re.compile(
    r"\b(?:attached|these|for|(?:document|file|pdf|report|paper)s?)\b|这[个份篇]?|文[件档章]", re.IGNORECASE
)
_RULES = (
    "Sort the user's latest message. Do not answer it. Reply in JSON with `kind`:\n"
    "- greeting: it is only a greeting or thanks\n"
    "- rework: it only asks to reword, shorten or translate the last answer\n"
    "- question: anything else, such as a new fact, a doubt or a follow-up. If unsure, choose this."
)


async def reason_not_to_debate(context: DebateContext, panel: Panel) -> str:
    """Why the panel need not meet, or "" if it should or there is doubt. It makes at most one call."""
    request = context.request
    if panel.protocol.reviews_code or context.transcript.started or not _is_short(request):
        return ""
    if request.files and not _has_answer(request):  # however short, it is about them
        has_sides = any(stage.speaking == "per_option" for stage in panel.protocol.stages)
        if has_sides and _kind_by_its_words(_A_FILE.sub(" ", request.question)) == "rework":
            return "This only asks for the files in another form, and has no sides."
        return ""
    reason = reason_by_words(request)
    if reason:
        return reason
    may_be_small_talk = _has_answer(request) or _may_be_greeting(request.question)
    if may_be_small_talk and panel.profile.trusts_moderator:
        return _reason(request, await _kind_by_a_model(context, panel))
    return ""


async def answer_small_talk(context: DebateContext, reason: str) -> DebateCompleted:
    context.record(ModeChosen("direct", None, reason))
    answers = [earlier.text for earlier in context.request.history if earlier.role == "assistant"]
    last_tokens = estimate_tokens(answers[-1]) if answers else 0
    # A translation can take twice the tokens.
    return await answer_directly(context, "large", max(calls.ANSWER_TOKENS, 2 * last_tokens))


def reason_by_words(request: Request) -> str:
    if not _is_short(request):
        return ""
    return _reason(request, _kind_by_its_words(request.question))


def _reason(request: Request, kind: str) -> str:
    if kind == "greeting":
        return "This is only a greeting."
    if kind == "rework" and _has_answer(request):
        return "This only asks for the last answer in another form."
    return ""


def _is_short(request: Request) -> bool:
    return estimate_tokens(request.question) <= _LONGEST and not request.since


def _has_answer(request: Request) -> bool:
    return any(earlier.role == "assistant" for earlier in request.history)


def _kind_by_its_words(message: str) -> str:
    kinds = {token.lastgroup for token in _TOKEN.finditer(message.casefold())}
    if "other" in kinds:
        return ""
    if "rework" in kinds:
        return "rework"
    return "greeting" if "greeting" in kinds else ""


def _may_be_greeting(message: str) -> bool:
    is_question = message.rstrip().endswith(("?", "？"))
    return estimate_tokens(message) <= _LONGEST_UNKNOWN_GREETING and not is_question


async def _kind_by_a_model(context: DebateContext, panel: Panel) -> str:
    model = context.model
    limits = CallLimits(
        most_tier="small",
        keep_usd=least_usd(model, calls.least_calls(context.view(), panel)),
        keep_s=model.seconds_left - min(_SORTING_S, model.seconds_left / 10),
    )
    try:
        reply = await context.call(_call(context.request), limits)
    except ModelError:
        return ""
    return structured.text(structured.read(reply.text).get("kind"))


def _call(request: Request) -> Call:
    lines = prompts.last_exchange(request, _MOST_EARLIER_CHARS)
    lines.append(f"Latest message: {prompts.indent(request.question)}")
    fields = {"kind": structured.choice(["question", "greeting", "rework"])}
    return Call(
        turn=calls.MODERATOR_TURN,
        role=COORDINATOR,
        messages=(Message("system", (_RULES,)), Message("user", ("\n".join(lines),))),
        tier="small",
        max_tokens=16,
        temperature=0,
        is_routine=True,
        response_format=structured.response_format("sorting", fields),
    )

"""Which options an endpoint refuses. Only a retry that succeeds teaches it, and every lesson lapses."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from innerpond.model import Call
from innerpond_router.providers import options
from innerpond_router.providers.options import Blame, Options

LESSON_S = 900.0
_SUSPECTED_USAGE_S = 30.0  # receipts are estimates without it, so it is soon tried again
_MOST_SETTINGS = 256
_MOST_RETRIES = 8
_ANY_CALL = 0


@dataclass
class Retries:
    """What one call has given up, step by step, to be taken by one endpoint."""

    named: list[frozenset[str]] = field(default_factory=list)  # the options that each refusal pointed to
    suspected: frozenset[str] = frozenset()  # all that we added, after a refusal that pointed to none
    _refusals: list[str] = field(default_factory=list)

    @property
    def waived(self) -> frozenset[str]:
        return self.suspected.union(*self.named)

    def give_up_more(self, sent: Options, refusal: str, has_set_effort: bool = False) -> bool:
        """Waives the options that may have caused the refusal. False if another try would not help."""
        is_unchanged = refusal in self._refusals
        self._refusals.append(refusal)
        if len(self._refusals) > _MOST_RETRIES:
            return False
        blamed = sent.blamed_by(refusal)
        if blamed:
            self.named.append(blamed)
            return True
        ours = options.OURS
        if has_set_effort:
            ours -= options.EFFORT
        if is_unchanged or self.suspected or ours.isdisjoint(map(options.base_name, sent.used)):
            return False
        self.suspected = ours
        return True


class Capabilities:
    """Remembers the options to do without.

    A lesson holds for every call only if nothing of a caller's could have caused the refusal. Any other holds
    only for that tenant's calls with the very same settings.
    """

    def __init__(self) -> None:
        self._lapses_at: dict[int, dict[str, float]] = {}  # by the digest of the settings, then by option

    def waived(self, call: Call, tenant: str, now: float) -> frozenset[str]:
        if not self._lapses_at:
            return frozenset()
        names = set()
        for key in (_ANY_CALL, _settings(call, tenant)):
            names |= {name for name, lapses_at in self._lapses_at.get(key, {}).items() if now < lapses_at}
        return frozenset(names)

    def learn(self, call: Call, tenant: str, retries: Retries, now: float) -> None:
        """Remembers what was given up, once the endpoint has taken the call after these retries."""
        settings = _settings(call, tenant)
        has_own_settings = call.tools or call.sampling or call.effort or call.stop
        is_plain = not (has_own_settings or (call.response_format and call.is_callers_format))
        for names in retries.named:
            is_general = is_plain and all(options.option(name).blame != Blame.REQUEST for name in names)
            self._remember(_ANY_CALL if is_general else settings, names, now + LESSON_S)
        if retries.suspected:
            self._remember(settings, retries.suspected - {"stream_options"}, now + LESSON_S)
            self._remember(settings, ["stream_options"], now + _SUSPECTED_USAGE_S)

    def _remember(self, key: int, names: Iterable[str], lapses_at: float) -> None:
        lessons = self._lapses_at.pop(key, {})
        self._lapses_at[key] = lessons | dict.fromkeys(names, lapses_at)
        if len(self._lapses_at) > _MOST_SETTINGS:
            oldest = next(other for other in self._lapses_at if other != _ANY_CALL)
            del self._lapses_at[oldest]


def _settings(call: Call, tenant: str) -> int:
    settings = (call.tools, call.response_format, call.sampling, call.temperature, call.effort, call.stop)
    return hash((tenant, repr(settings), call.max_tokens, call.is_routine))

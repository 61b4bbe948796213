"""A brief that names the options: how it is asked for, read and shown."""

from collections.abc import Iterable
from typing import Any

from innerpond.events import Framing
from innerpond.profiles import Profile
from innerpond.text import structured
from innerpond.text.language import Language

_MOST_ITEMS = 4
_LONGEST_ITEM = 200
_LABELS = {"en": ("Options:", "Judge them by:", "Not known:"), "zh": ("选项：", "评判标准：", "缺少的事实：")}

_PHRASE = {"type": "string", "maxLength": 80}

_ASK = (
    "Reply in JSON, with two to {most} `options`, the `criteria` to judge them by, and the `missing_facts` "
    "that could change the answer. Keep each item short."
)
# A small model follows an example better than a description.
_SHORT_ASK = (
    "Reply in JSON. For “Should we buy a van?” it would be: "
    '{"options": ["Buy a van", "Keep renting one"], "criteria": ["Cost"], "missing_facts": ["Miles a week"]}'
    "\nNow name the two best rival options for the question above, in a few words each."
)


def ask(profile: Profile) -> str:
    return _SHORT_ASK if profile.short_sentences else _ASK.format(most=profile.most_options)


def response_format(profile: Profile) -> dict[str, Any]:
    item = _PHRASE if profile.short_sentences else structured.TEXT
    others = structured.array(item, 1, min(_MOST_ITEMS, profile.section_items[1]))
    options = structured.array(item, 2, profile.most_options)
    return structured.response_format(
        "brief", {"options": options, "criteria": others, "missing_facts": others}
    )


def read(reply: str, profile: Profile) -> Framing:
    found = structured.read(reply)
    return Framing(
        options=_items(found.get("options"))[: profile.most_options],
        criteria=_items(found.get("criteria"))[:_MOST_ITEMS],
        missing_facts=_items(found.get("missing_facts"))[:_MOST_ITEMS],
    )


def as_text(framing: Framing, language: Language) -> str:
    labels = _LABELS.get(language, _LABELS["en"])
    lists = (framing.options, framing.criteria, framing.missing_facts)
    return "\n\n".join(_bullets(label, items) for label, items in zip(labels, lists, strict=True) if items)


def _bullets(label: str, items: Iterable[str]) -> str:
    return "\n".join([label, *(f"- {item}" for item in items)])


def _items(value: Any) -> tuple[str, ...]:
    """Without repeats. Similar ones stay, since an option and its opposite share most of their words."""
    distinct: dict[str, str] = {}
    for item in structured.items(value):
        if isinstance(item, dict):  # as in {"name": ...}, from a model that was given no schema
            item = next(iter(item.values()), None)
        text = structured.text(item)[:_LONGEST_ITEM].rstrip(".。")
        if any(character.isalnum() for character in text):
            distinct.setdefault(text.casefold(), text)
    return tuple(distinct.values())

"""This machine's NVIDIA cards, as `nvidia-smi` reports them."""

import os
import subprocess
from dataclasses import dataclass, replace

GIB = 1 << 30
VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"

_FIELDS = "index,uuid,name,driver_version,memory.total,memory.free"
_TIMEOUT_S = 20


class NoDriver(Exception):
    """`nvidia-smi` is missing, or could not list the cards."""


@dataclass(frozen=True)
class Card:
    """One GPU. None stands for what its driver does not tell."""

    device: str  # its name in CUDA_VISIBLE_DEVICES
    uuid: str
    name: str
    driver: str
    total_bytes: int | None
    free_bytes: int | None
    capability: float | None

    @property
    def lacks_bfloat16(self) -> bool:
        return self.capability is not None and self.capability < 8

    def __str__(self) -> str:
        if self.total_bytes is None or self.free_bytes is None:
            return self.name
        return f"{self.name} with {self.free_bytes / GIB:.1f} of {self.total_bytes / GIB:.1f} GiB free"


def visible_cards(devices: str | None = None) -> list[Card]:
    """The cards that `devices` lists, or else those that this process may use. May raise `NoDriver`."""
    cards = _all_cards()
    if devices is None:
        devices = os.environ.get(VISIBLE_DEVICES)
    if devices is None:
        return cards
    visible = []
    for device in devices.split(","):
        card = _find(device.strip(), cards)
        if card is None:
            break  # as CUDA does
        visible.append(card)
    return visible


def cards_if_any() -> list[Card]:
    try:
        return visible_cards()
    except NoDriver:
        return []


def _find(device: str, cards: list[Card]) -> Card | None:
    for card in cards:
        if device.startswith("MIG-"):  # a slice, whose memory is not the card's
            return replace(card, device=device, total_bytes=None, free_bytes=None)
        if device == card.device or (device.startswith("GPU-") and card.uuid.startswith(device)):
            return card
    return None


def _all_cards() -> list[Card]:
    try:
        listing = _query(f"{_FIELDS},compute_cap")
    except NoDriver:
        listing = _query(_FIELDS)  # old drivers do not know that field
    rows = [line.split(", ") for line in listing.splitlines()]
    return [_card(*row) for row in rows if len(row) in (6, 7) and row[0].isdigit()]


def _query(fields: str) -> str:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_TIMEOUT_S)
    except OSError:
        raise NoDriver("`nvidia-smi` is not installed") from None
    except subprocess.TimeoutExpired:
        raise NoDriver(f"`nvidia-smi` gave no answer in {_TIMEOUT_S} s") from None
    if done.returncode:
        first_line = (done.stdout + done.stderr).strip().partition("\n")[0]
        raise NoDriver(f"`nvidia-smi` says: {first_line.rstrip('.')}")
    return done.stdout


def _card(index: str, uuid: str, name: str, driver: str, total: str, free: str, capability: str = "") -> Card:
    return Card(
        device=index,
        uuid=uuid,
        name=name,
        driver=driver,
        total_bytes=_bytes(total),
        free_bytes=_bytes(free),
        capability=float(capability) if capability[:1].isdigit() else None,
    )


def _bytes(mebibytes: str) -> int | None:
    return int(mebibytes) << 20 if mebibytes.isdigit() else None  # else "[N/A]" or the like

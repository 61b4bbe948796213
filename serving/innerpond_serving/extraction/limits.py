"""The most that reading one file may take."""

from dataclasses import dataclass

from innerpond_serving.extraction.outcome import Unreadable


@dataclass(frozen=True, slots=True)
class ExtractionLimits:
    """Bounds on one file's length, and on the memory and time that reading it takes."""

    pages: int = 3000
    characters: int = 8_000_000
    memory_bytes: int = 1 << 30
    seconds: float = 60

    def check_pages(self, name: str, pages: int) -> None:
        if pages > self.pages:
            raise Unreadable(f"{name} is too long: it has {pages:,} pages, and the most is {self.pages:,}.")

    def check_characters(self, name: str, characters: int) -> None:
        if characters > self.characters:
            raise Unreadable(f"{name} is too long: it has more than {self.characters:,} characters.")

    def out_of_memory(self, name: str) -> Unreadable:
        return Unreadable(f"{name} is too large: reading it needs more than {self.memory_bytes >> 20:,} MiB.")

    def out_of_time(self, name: str) -> Unreadable:
        return Unreadable(f"{name} took more than {self.seconds:g} s to read. Send a part of it.")

"""Finds a quotation in its source."""


class Quotable:
    """A text, prepared so that quotations can be looked up in it."""

    def __init__(self, text: str) -> None:
        self._text = " ".join(text.split())

    def find(self, quotation: str) -> str | None:
        """The source's own words for the quotation, which comes without its outer marks."""
        wanted = " ".join(quotation.split())
        return wanted if wanted in self._text else None

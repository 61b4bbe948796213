"""How much a request may bring in files."""

from innerpond_serving.errors import RequestError

MOST_FILES = 500
MOST_CHARACTERS = 32 << 20  # of text in all of them, since a debate holds it in memory


def too_many_bytes(limit: int) -> RequestError:
    message = f"The files are over the limit of {limit} bytes in one request (`serve.max_upload_bytes`)."
    return RequestError(413, "request_too_large", message)


def check_bytes(size: int, limit: int) -> None:
    if size > limit:
        raise too_many_bytes(limit)


def check_count(count: int) -> None:
    if count > MOST_FILES:
        raise RequestError(400, "invalid_value", f"A conversation may have at most {MOST_FILES} files.")


def check_characters(count: int) -> None:
    if count > MOST_CHARACTERS:
        message = f"The files have more than {MOST_CHARACTERS} characters of text in all. Send fewer."
        raise RequestError(400, "context_length_exceeded", message)

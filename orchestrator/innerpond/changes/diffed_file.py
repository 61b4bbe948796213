"""Decides what becomes of one file of a diff: it is reviewed, left out, or counted as unreviewed."""

from collections.abc import Sequence
from dataclasses import replace

from innerpond.changes import exclusions, headers, paths
from innerpond.changes.change import ChangedFile, Line

_SHOWN_AS_BINARY = "the diff shows this source file as binary. Use `--base`, or `git diff --text`"
_MOVED_CREDENTIALS = "it was edited and moved to or from a name for credentials, so it was not sent"


def diffed_file(header: headers.Header, lines: Sequence[Line], body: range, commit: str) -> ChangedFile:
    """Builds one file of a change. `body` is the range of the input's lines that holds its content."""
    path = paths.shortened(header.path)
    is_new_or_deleted = header.is_new or header.is_deleted
    facts = header.facts
    if is_new_or_deleted:
        facts = ["new" if header.is_new else "deleted", *facts]
    file = ChangedFile(
        path=path,
        lines=tuple(lines),
        facts=tuple(map(paths.shortened, facts)),
        commit=commit,
        fault=header.fault,
        is_whole=bool(lines) and not facts and all(line.mark in " @" for line in lines),
    )

    # A file that was moved is left out only if it would be under both names.
    names = {path, paths.shortened(header.old_path) or path}
    reasons = {exclusions.reason_for(name, lines, is_new_or_deleted) for name in names}
    if "" not in reasons:
        reason = exclusions.CREDENTIALS if exclusions.CREDENTIALS in reasons else max(reasons)
        return _left_out(file, reason, body)
    if exclusions.CREDENTIALS in reasons and (lines or header.exclusion):
        return _left_out(replace(file, fault=_MOVED_CREDENTIALS), exclusions.CREDENTIALS, body)
    if lines or not header.exclusion:
        return file
    if header.exclusion == exclusions.BINARY and any(map(exclusions.is_source, names)):
        file = replace(file, fault=_SHOWN_AS_BINARY)
    return _left_out(file, header.exclusion, body)


def _left_out(file: ChangedFile, reason: str, body: range) -> ChangedFile:
    """The file without its content. One with a fault still counts against the verdict.

    Where a diff is cut, other files may have been lost with it.
    """
    stand_in = headers.LEFT_OUT + reason
    if file.fault == headers.CUT:
        stand_in += f"\n{headers.CUT}"
    exclusion = "" if file.fault else reason
    return replace(file, lines=(), exclusion=exclusion, withheld=body, stand_in=stand_in)

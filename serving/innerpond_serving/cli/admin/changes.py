"""`innerpond changes`: the record of administrative changes."""

import json
import sys
from typing import Annotated

import typer

from innerpond_serving.cli.admin.client import AdminClient
from innerpond_serving.cli.admin.limits import iso_time
from innerpond_serving.cli.flags import ConfigFlag
from innerpond_serving.cli.output import printable
from innerpond_serving.cli.remote import UrlFlag


def list_changes(
    limit: Annotated[int, typer.Option(min=1, max=1000, help="The most to show.")] = 50,
    after: Annotated[
        int | None, typer.Option(min=1, max=(1 << 31) - 1, metavar="NUMBER", help="Go on from this change.")
    ] = None,
    config: ConfigFlag = None,
    url: UrlFlag = None,
) -> None:
    """List administrative changes, newest first."""
    from innerpond_serving.store import changes

    page = AdminClient(config, url).read("/changes", changes.listed, limit=limit, after=after)
    if not page["data"]:
        print("There are no changes to show.", file=sys.stderr)
    for change in page["data"]:
        details = json.dumps(change["details"], ensure_ascii=False) if change["details"] else ""
        line = f"{change['id']}  {iso_time(change['at'])}  {change['action']}  {change['subject']}  {details}"
        print(printable(line).rstrip())
    if page["has_more"]:
        print(f"For older ones, add --after {page['data'][-1]['id']}.", file=sys.stderr)

"""A panel of roles that argue, check each other and conclude.

Public: the names in `__all__`, and the event classes in `innerpond.events`.
"""

from innerpond import events
from innerpond.documents import ConfigError
from innerpond.model import Receipt
from innerpond.panels.library import load_panel
from innerpond.panels.schema import Panel
from innerpond.report.sections import Report

__all__ = ["ConfigError", "Panel", "Receipt", "Report", "events", "load_panel"]

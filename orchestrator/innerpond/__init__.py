"""A panel of roles that argue, check each other and conclude.

Public: the names in `__all__`, and the event classes in `innerpond.events`.
"""

from innerpond import events
from innerpond.model import Receipt
from innerpond.panels.library import load_panel
from innerpond.panels.schema import Panel
from innerpond.report_schema import Report
from innerpond.validation import ConfigError

__all__ = ["ConfigError", "Panel", "Receipt", "Report", "events", "load_panel"]

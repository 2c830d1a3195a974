"""`history`."""

from dunnage.verbs.status import HistoryEntry as HistoryEntry
from dunnage.verbs.status import history as history

"""`state import`."""

from dunnage.verbs.exec import import_state as import_state

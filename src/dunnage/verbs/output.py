"""`output`."""

from dunnage.verbs.status import output as output

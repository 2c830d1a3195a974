"""`clean`."""

from dunnage.verbs.rollback import clean as clean

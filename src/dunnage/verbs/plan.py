"""`plan`."""

from dunnage.verbs.deploy import plan as plan

"""`state choose`."""

from dunnage.deployment.stores.pivot import choose_copy as choose_copy

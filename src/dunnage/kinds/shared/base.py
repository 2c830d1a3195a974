"""The base of Zarf's kinds that have nothing to delete."""

from __future__ import annotations

from dunnage.protocol.kind import Kind
from dunnage.protocol.steps import Applied, Run


class KeptOnRemoval(Kind):
    """As in Zarf, removing a component leaves its files, images, repositories and data in place."""

    zarf_knows = True
    templated = True

    def destroy(self, run: Run) -> Applied:
        return Applied(outputs={}, resources=())

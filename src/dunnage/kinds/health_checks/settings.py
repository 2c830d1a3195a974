"""One entry of a component's `healthChecks`."""

from __future__ import annotations

from typing import Annotated

from dunnage.definition.models import Settings, Text, matching


class HealthCheck(Settings):
    api_version: Annotated[Text, matching(r"([^/\s]+/)?[^/\s]+", "write it like v1 or apps/v1")]
    """The object's, such as `apps/v1`."""
    kind: Annotated[Text, matching(r"[A-Z]\w*", "write it as a manifest does, like Deployment")]
    """The object's, such as `Deployment`."""
    namespace: Text = ""
    """Where it is, if its kind has namespaces."""
    name: Annotated[Text, matching(r"[^/]+", "write the object's name")]
    """The object's name."""

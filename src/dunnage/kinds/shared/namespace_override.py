"""What `--namespace` means for a block that only points at a package's objects."""

from __future__ import annotations

from dunnage.definition.built_definition import built_document
from dunnage.protocol.steps import Run


def overridden(run: Run, namespace: str) -> str:
    """The namespace of the package's charts and manifests is replaced, and any other stays."""
    context = run.context
    if not context.namespace:
        return namespace
    text = run.content.path(context.definition.digest).read_text("utf-8", "replace")
    own = {
        entry.get("namespace") or "default"
        for component in built_document(text, "zarf.yaml").data["components"]
        for key in ("charts", "manifests")
        for entry in component.get(key) or ()
    }
    return context.namespace if namespace in own else namespace

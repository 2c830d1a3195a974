"""All that a plugin imports. While `PROTOCOL` stays the same, these names keep their meaning."""

from dunnage.actions.hosts import Ssh
from dunnage.archive.manifest import Packed
from dunnage.definition.models import Name, Settings, Text
from dunnage.errors import DunnageError, Interrupted, Problem
from dunnage.events import ChildOutput, Note, Warned
from dunnage.kinds.changes import AttributeChange, Change, NodePlan
from dunnage.kinds.kind import ExpandContext, Kind, Part, Stage
from dunnage.kinds.packing import LintContext, Linted, PackContext
from dunnage.kinds.plugins import PROTOCOL
from dunnage.kinds.remote import connect
from dunnage.kinds.steps import Applied, Luggage, Observed, Planned, Run, StepResult
from dunnage.process.capture import capture
from dunnage.process.child import Child
from dunnage.process.environment import closed_environment
from dunnage.process.ssh import Connection
from dunnage.state.findings import Difference, Finding
from dunnage.state.records import Desired, Output, Resource, digest_of

__all__ = [
    "PROTOCOL", "Applied", "AttributeChange", "Change", "Child", "ChildOutput", "Connection",
    "Desired", "Difference", "DunnageError", "ExpandContext", "Finding", "Interrupted", "Kind",
    "LintContext", "Linted", "Luggage", "Name", "NodePlan", "Note", "Observed", "Output",
    "PackContext", "Packed", "Part", "Planned", "Problem", "Resource", "Run", "Settings", "Ssh",
    "Stage", "StepResult", "Text", "Warned", "capture", "closed_environment", "connect",
    "digest_of",
]  # fmt: skip

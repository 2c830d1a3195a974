"""All that a plugin imports. While `PROTOCOL` stays the same, these names keep their meaning."""

from dunnage.actions.hosts import Ssh
from dunnage.archive.manifest import Packed
from dunnage.definition.models import Name, Settings, Text
from dunnage.errors import DunnageError, Interrupted, Problem
from dunnage.events import ChildOutput, Note, Warned
from dunnage.process.capture import capture
from dunnage.process.child import Child
from dunnage.process.environment import closed_environment
from dunnage.process.ssh import Connection
from dunnage.protocol.changes import AttributeChange, Change, NodePlan
from dunnage.protocol.kind import ExpandContext, Kind, Part, Stage
from dunnage.protocol.pack import LintContext, Linted, PackContext
from dunnage.protocol.plugins import PROTOCOL
from dunnage.protocol.ssh import connect
from dunnage.protocol.steps import Applied, Observed, Planned, PodInputs, Run, StepResult
from dunnage.state.drift import Difference, Finding
from dunnage.state.records import Desired, Output, Resource, digest_of

__all__ = [
    "PROTOCOL", "Applied", "AttributeChange", "Change", "Child", "ChildOutput", "Connection",
    "Desired", "Difference", "DunnageError", "ExpandContext", "Finding", "Interrupted", "Kind",
    "LintContext", "Linted", "Name", "NodePlan", "Note", "Observed", "Output",
    "PackContext", "Packed", "Part", "Planned", "PodInputs",
    "Problem", "Resource", "Run", "Settings", "Ssh",
    "Stage", "StepResult", "Text", "Warned", "capture", "closed_environment", "connect",
    "digest_of",
]  # fmt: skip

"""The schema of the `runner` key: the settings of dunnage's pods."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from dunnage.definition.blocks import Settings, Text, matching
from dunnage.definition.names import SYSTEM_NAMESPACE

NAMESPACE = "dunnage"
SERVICE_ACCOUNT = "dunnage-runner"
_LABEL = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_QUANTITY = r"(\d+\.?\d*|\.\d+)([numkMGTPE]|[KMGTPE]i|[eE][+-]?\d+)?"


def _not_reserved(namespace: str) -> str:
    if namespace == SYSTEM_NAMESPACE:
        raise ValueError(f"{namespace} is kept for the webhook and the controller: choose another")
    return namespace


Namespace = Annotated[
    Text,
    matching(rf"(?=.{{1,63}}$){_LABEL}", "use up to 63 lower-case letters, digits and hyphens"),
    AfterValidator(_not_reserved),
]
ObjectName = Annotated[
    Text,
    matching(
        rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*", "use lower-case letters, digits, hyphens and dots"
    ),
]
Quantity = Annotated[Text, matching(_QUANTITY, "write a quantity, such as 500m or 2Gi")]


class SecretKeyRef(Settings):
    name: ObjectName
    """The Secret's name."""
    key: Annotated[
        Text, matching(r"[-._a-zA-Z0-9]+", "use letters, digits, hyphens, underscores and dots")
    ]
    """The key in the Secret."""

    def __str__(self) -> str:
        return f"the key {self.key} of the Secret {self.name}"


class Resources(Settings):
    requests: dict[Text, Quantity] = Field(default_factory=dict)
    """What the pod is guaranteed, such as `cpu: 100m`."""
    limits: dict[Text, Quantity] = Field(default_factory=dict)
    """The most that it may use."""


class Toleration(Settings):
    key: Text | None = None
    """The key of the taint."""
    operator: Literal["Equal", "Exists"] | None = None
    """Whether the taint's value has to be `value`."""
    value: Text | None = None
    """The value of the taint."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The effect of the taint. The default is any."""
    toleration_seconds: int | None = None
    """How long the pod stays on a node that gets a `NoExecute` taint."""


class PodTuning(Settings):
    """All but where the pod runs and what it runs."""

    service_account: ObjectName = SERVICE_ACCOUNT
    """The account that the pod runs as. If you name another, create it and bind it to the Role
    `dunnage-runner`."""
    termination_grace_seconds: int = Field(630, ge=1)
    """From the interrupt to the kill. The engine and the saving of state have to fit in."""
    deadline_seconds: int = Field(900, ge=1, le=2**31 - 1)
    """From the pod's start to the interrupt."""
    cleanup_wait_seconds: int = Field(300, ge=0)
    """How long earlier pods of the same component are waited for."""
    projected_token: bool = True
    """Without it, the pod takes its token from `tokenSecret`."""
    token_secret: ObjectName | None = None
    """Of the type `kubernetes.io/service-account-token`. By default, `SERVICEACCOUNT-token`."""
    resources: Resources | None = None
    """The CPU and memory of the pod."""
    node_selector: dict[Text, Text] = Field(default_factory=dict)
    """Labels that the pod's node must have."""
    tolerations: list[Toleration] = Field(default_factory=list)
    """Taints that the pod's node may have."""
    priority_class_name: ObjectName | None = None
    """The pod's PriorityClass."""
    labels: dict[Text, Text] = Field(default_factory=dict)
    """More labels for the pod."""
    annotations: dict[Text, Text] = Field(default_factory=dict)
    """More annotations for the pod."""

    def placed(self, namespace: str, image: str) -> PodSettings:
        given = self.model_dump(exclude_unset=True)
        return PodSettings.model_validate(given | {"namespace": namespace, "image": image})


class PodSettings(PodTuning):
    namespace: Namespace = NAMESPACE
    """Of the pods, and of the Secrets that `secretKeyRef` names."""
    image: Text = ""
    """As the nodes pull it. By default, the kit image that `init` recorded."""


RunnerChoice = Literal["pod", "local"] | PodSettings
"""The `runner` key. A block means a pod."""

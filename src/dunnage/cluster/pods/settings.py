"""What users may say about dunnage's pods. The models are part of the definition's schema."""

from dunnage.definition.pods import NAMESPACE as NAMESPACE
from dunnage.definition.pods import SERVICE_ACCOUNT as SERVICE_ACCOUNT
from dunnage.definition.pods import Namespace as Namespace
from dunnage.definition.pods import ObjectName as ObjectName
from dunnage.definition.pods import PodSettings as PodSettings
from dunnage.definition.pods import PodTuning as PodTuning
from dunnage.definition.pods import Quantity as Quantity
from dunnage.definition.pods import Resources as Resources
from dunnage.definition.pods import SecretKeyRef as SecretKeyRef
from dunnage.definition.pods import Toleration as Toleration

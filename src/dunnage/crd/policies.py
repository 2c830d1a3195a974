"""How an operator's policies reach a Package's pod. None travels in the Package itself."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Sequence

from dunnage import formats
from dunnage.definition.policies import Policy
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen

_LONGEST_ARGUMENT = 120 * 1024  # Linux starts no program with one over 128 KiB


class PolicySet(Frozen):
    format: int = formats.PLAN
    policies: tuple[Policy, ...]


def handed_over_key(name: str) -> str:
    """The store's key for those of `deploy --managed`, until the deployment's record has them."""
    return f"plans/{name}/policies.json"


def as_argument(policies: Sequence[Policy]) -> str:
    """Pack those of the whole controller, which gives them to each pod as an argument.

    An image that is too old to know the argument refuses to start, and so changes nothing.
    """
    if not policies:
        return ""
    data = PolicySet(policies=tuple(policies)).model_dump_json().encode()
    packed = base64.b64encode(zlib.compress(data, 9)).decode()
    if len(packed) > _LONGEST_ARGUMENT:
        raise DunnageError(
            "the controller's policies are larger than 90 KiB when compressed",
            remedy="Name only the directories that they need, or give them to `deploy --managed`.",
        )
    return packed


def from_argument(packed: str) -> tuple[Policy, ...]:
    if not packed:
        return ()
    try:
        return PolicySet.model_validate_json(zlib.decompress(base64.b64decode(packed))).policies
    except (ValueError, zlib.error):
        raise DunnageError(
            "the controller's policies are damaged",
            remedy="Give them again, with `dunnage controller install --policy DIR`.",
        ) from None

"""Which inputs of a root module must never be stored: ephemeral ones, and encryption settings."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dunnage.definition.document import KeyPath
from dunnage.frozen import Frozen

ENCRYPTION_VARIABLE = "TF_ENCRYPTION"
_GENERATED = re.compile(r"GENERATED_(\d+)_(\d+)")


class EphemeralInputs(Frozen):
    variables: tuple[str, ...] = ()
    """Those declared `ephemeral`. The engine leaves them out of its plan file."""
    encryption: tuple[str, ...] = ()
    """The variables that the `encryption` block reads, also through locals."""
    tokens: tuple[str, ...] = ()
    """The Zarf variables whose tokens give either kind a value."""
    environment: tuple[str, ...] = ()
    """The environment variables from which Terragrunt gives either kind a value."""
    encrypts: bool = False
    """The code configures state encryption."""

    def input_names(self) -> frozenset[str]:
        tokens = (name for name in self.tokens if not _GENERATED.fullmatch(name))
        return frozenset((*self.variables, *self.encryption, *tokens))

    def setting_paths(self) -> Iterator[KeyPath]:
        """The places in a part's settings that give them values."""
        engine = (f"TF_VAR_{name}" for name in (*self.variables, *self.encryption))
        yield from (("env", name) for name in (*engine, *self.environment, ENCRYPTION_VARIABLE))
        for found in filter(None, map(_GENERATED.fullmatch, self.tokens)):
            yield "generate", int(found[1]), "values", int(found[2])

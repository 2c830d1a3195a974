"""The `terraform` kind: one root module, on OpenTofu or Terraform."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dunnage.archive.manifest import Packed
from dunnage.errors import Problem
from dunnage.kinds.terraform.base_kind import RootModuleKind
from dunnage.kinds.terraform.ephemeral import EphemeralInputs
from dunnage.kinds.terraform.packed import (
    TREE,
    PackedRoot,
    images_run,
    secret_variables,
    variables_read,
)
from dunnage.kinds.terraform.recorded import with_ephemeral
from dunnage.kinds.terraform.settings import TerraformSettings
from dunnage.kinds.terraform.var_file_choices import always_assigned
from dunnage.process.environment import closed_environment
from dunnage.protocol.kind import ExpandContext, Part, Stage
from dunnage.protocol.secret_env import set_apart

if TYPE_CHECKING:
    from dunnage.kinds.terraform.run.working_dir import WorkingDir
    from dunnage.protocol.discover import Discovered
    from dunnage.protocol.explain import Explained
    from dunnage.protocol.pack import LintContext, Linted, PackContext
    from dunnage.protocol.steps import Run
    from dunnage.state.records import Desired


class TerraformKind(RootModuleKind):
    """A Terraform or OpenTofu root module."""

    key = "terraform"
    settings = TerraformSettings
    referring = ("env", "backend", "workspace", "generate", "varFiles")
    own_outputs = ("backend.config",)

    def discover(self, folder: Path) -> Discovered:
        from dunnage.kinds.terraform.discover.roots import discover_roots

        return discover_roots(folder)

    def lint(self, settings: TerraformSettings, context: LintContext) -> Linted:
        from dunnage.kinds.terraform.pack.lint import lint_root

        return lint_root(settings, context)

    def pack(self, settings: TerraformSettings, context: PackContext) -> Packed:
        from dunnage.kinds.terraform.pack.pack import pack_root

        return pack_root(settings, context)

    def images_in_code(
        self, settings: TerraformSettings, context: PackContext, kube_version: str | None
    ) -> set[str]:
        from dunnage.kinds.terraform.pack.pack import find_root_images

        return find_root_images(settings, context, kube_version)

    def expand(self, settings: TerraformSettings, context: ExpandContext) -> Sequence[Part]:
        root = PackedRoot.model_validate(context.packed.data)
        data = set_apart(settings.model_dump(mode="json", exclude_defaults=True))
        if settings.generate:
            from dunnage.kinds.terraform.generate import for_resolving

            data["generate"] = for_resolving(settings.generate)
        if settings.backend:
            from dunnage.kinds.terraform.bootstrap.location import set_aside

            data["backend"] = set_aside(data["backend"], context.component)
        ephemeral = root.ephemeral or _scanned(root, context)
        recorded = with_ephemeral(context.packed.data, root, ephemeral)
        env = {*settings.env, *closed_environment(os.environ, settings.pass_env)}
        in_env = [name for name in root.variables if f"TF_VAR_{name}" in env]
        part = Part(
            data,
            context.packed.model_copy(update={"data": recorded}),
            Stage.INFRASTRUCTURE,
            variables=variables_read(root),
            overridden=_overridden(root, [*in_env, *always_assigned(root.var_file_choices)]),
            secret_variables=secret_variables(root),
            ephemeral=ephemeral.input_names(),
            ephemeral_settings=tuple(ephemeral.setting_paths()),
            outputs=root.outputs,
            input_types={name: each.type for name, each in root.variables.items()},
            tokens=root.tokens,
            images=images_run(root),
        )
        return [part]

    def overridden_with(self, desired: Desired) -> frozenset[str]:
        from dunnage.kinds.terraform.run.root import Root

        root = Root(desired)
        env = root.environment(os.environ)
        return _overridden(root.packed, [n for n in root.packed.variables if f"TF_VAR_{n}" in env])

    def check(self, desired: Desired, ambient: Mapping[str, str]) -> Sequence[Problem]:
        from dunnage.kinds.terraform import verbs

        return verbs.check(desired, ambient)

    def explain(self, run: Run) -> Explained:
        from dunnage.kinds.terraform.explain import explain_root

        return explain_root(run)

    def working_dir(self) -> type[WorkingDir]:
        from dunnage.kinds.terraform.run.working_dir import WorkingDir

        return WorkingDir


def _scanned(root: PackedRoot, context: ExpandContext) -> EphemeralInputs:
    """Find the ephemeral inputs in the code, for a package that does not list them."""
    from dunnage.kinds.terraform.pack.ephemeral import find_ephemeral, packed_code

    folder = posixpath.normpath(f"{context.component}/{TREE}/{root.root}")
    return find_ephemeral(list(packed_code(context, folder.__eq__).values()))


def _overridden(root: PackedRoot, more: Sequence[str] = ()) -> frozenset[str]:
    """The variables that its files set, and `more`. A token takes `--set` all the same."""
    names = map(str.upper, (*root.assigned, *more))
    return frozenset(name for name in names if f"ZARF_VAR_{name}" not in root.tokens)

"""The keyword options that the public verbs share. Each verb parses them once, into settings."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from dunnage.definition.templates import AskTemplate
from dunnage.definition.variables import Ask
from dunnage.errors import from_os_error
from dunnage.events import Emit
from dunnage.process.stop import Stop

if TYPE_CHECKING:
    from dunnage.archive.keyless import KeylessSigner
    from dunnage.definition.pods import RunnerChoice
    from dunnage.packager.written_inputs import WrittenInputs

StrPath = str | os.PathLike[str]
Password = str | Callable[[], str] | None
"""A signing key's password. A function is called only if COSIGN_PASSWORD is not set."""


class Options(TypedDict, total=False):
    store: StrPath | None
    """For records and state. The default is `DUNNAGE_STORE`, or a directory in `DUNNAGE_HOME`."""
    identity: StrPath | Sequence[StrPath] | None
    """Files with the private keys of encrypted stores, beside those of `DUNNAGE_IDENTITY`."""
    layer_stores: Mapping[str, StrPath]
    """A store of its own for each of these layers. The deployment remembers them."""
    move_in: bool | None
    """False keeps the records out of a cluster that the package provides, and is remembered."""
    package: StrPath | None
    """Has the code and programs that the records name, for a machine that did not deploy them."""
    tmpdir: StrPath | None
    parallel: int | None
    runner: Literal["pod", "local"] | None
    """Where engines run, whatever the definition or the records say."""
    default_runner: RunnerChoice | None
    """For components that do not say. The keys of a block are laid over the definition's."""
    on_event: Emit
    kubeconfig: StrPath | None
    context: str | None
    retarget: bool
    """Go on though an account, project or cluster is not the recorded one."""
    ignore_users: bool
    """Remove what another deployment still uses."""
    ignore_untracked: bool
    """Go on though resources may exist that are not in the state, after an engine was killed."""
    cluster_gone: bool
    """The cluster no longer exists, so a removal forgets what was in it."""
    policies: Sequence[StrPath]
    """The operator's Rego policies. The deployment remembers them, in place of earlier ones."""
    policy_data: Sequence[StrPath]
    forget_policies: bool
    """Go on without the policies that the deployment remembers."""
    stop: Stop
    """A request to it stops the verb, and the verb's signals become requests to it."""
    timeout: float | None
    """Seconds for each Helm operation and health check."""
    retries: int | None
    variables: Mapping[str, str]
    """Only a plan or deploy takes them all. Other verbs take the ephemeral ones, like `values`."""
    optional_variables: Sequence[str]
    """Those of `variables` that need not be read, as in a config file for several packages."""
    values: Sequence[StrPath]
    set_values: Mapping[str, Any]
    """Merged over `values`."""
    ask_variable: Ask | None
    zarf_spelling: bool
    """The command was typed as Zarf spells it, so a plain Zarf package gets Zarf's result."""
    keep_key: bool
    """The key that the deployment remembers must match too, whatever `key` and `verification`
    say. The command line sets it when those come from a config file."""
    plain_http: bool
    insecure_skip_tls_verify: bool


class BuildOptions(Options, total=False):
    """For `create`, and for the verbs that build a directory on the fly."""

    templates: Mapping[str, str]
    ask_template: AskTemplate | None
    provider_mirrors: Sequence[str]
    flavor: str | None
    architecture: str | None
    registry_overrides: Mapping[str, str]
    skip_validate: bool
    """Do not run the engine's `validate` on each root module."""


class DeployOptions(BuildOptions, total=False):
    """For the verbs that run a package's code in a deployment."""

    shasum: str | None
    """The archive's SHA-256, or for `oci://` its manifest's."""
    base: Sequence[StrPath]
    """Packages that supply what a differential one leaves out."""
    skip_version_check: bool
    """Deploy a package that asks for a newer Zarf than the one that dunnage matches."""
    key: StrPath | KeylessSigner | None
    """The public key that must have signed the package, or else its keyless signer."""
    verification: str | None
    """`never`, `if-possible` (the default) or `always`."""
    components: Sequence[str]
    with_dependencies: bool
    """Select only `components`, and all that they come after."""
    with_dependents: bool
    """Select only `components`, and all that comes after them."""
    changed: bool
    """Leave out the parts that are as their records say, and that no changed output reaches."""
    targets: Sequence[str]
    """Plan only these resources. Each is `[COMPONENT:]ADDRESS`, like those of `replace`."""
    replace: Sequence[str]
    refresh_only: bool
    """Only bring the root modules' states and outputs up to date with what exists."""
    layers: Sequence[str]
    pass_env: Sequence[str]
    """Each is `NAME` or `COMPONENT:NAME`, and the name may be a pattern."""
    prune: bool
    connected: bool
    registry_url: str | None
    """With `connected`, the address that tokens and templates get for the registry."""
    namespace: str | None
    take_ownership: bool
    force_conflicts: bool
    reuse_inputs: bool
    """Keep the variables and values that the last deploy gave, and this one does not."""
    reset_inputs: bool
    """Let those go back to their defaults."""
    replace_package: bool
    """Go on though the deployment holds a package of another name."""
    ignore_local_state: bool
    """Let a first deploy start with no state, though a state file lies beside the code."""
    var_files: Sequence[StrPath]
    """Terraform variable files, each as `FILE` or `COMPONENT:FILE`. Later ones win."""
    written_inputs: WrittenInputs
    """Which of the inputs a deployment file gave. The command line sets it for `--config`."""


class PackageOptions(DeployOptions, total=False):
    """For those of them whose first argument is the package, and not the deployment's name."""

    name: str | None


@contextmanager
def explaining_os_errors() -> Iterator[None]:
    """Turn an `OSError` into a `DunnageError`, so that a verb's callers catch only one type."""
    try:
        yield
    except OSError as error:
        raise from_os_error(error) from error

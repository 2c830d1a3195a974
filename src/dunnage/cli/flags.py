"""Flags that several commands share."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

import click

from dunnage.cli import config_deployment, flag_parsers, keyless_flags
from dunnage.cli.flag_types import (
    joined_pairs,
    listing,
    not_empty,
    pairs,
    parsed,
    switch,
    together,
    zarf_listing,
)
from dunnage.cli.identity_flag import identity
from dunnage.cli.variable_flags import secret_variables


def _stores(context: click.Context, flag: click.Parameter, given: tuple[str, ...]) -> str | None:
    """Return the main store. Those of layers become the option `layer_stores`."""
    main, layers = None, {}
    for entry in given:
        named = re.fullmatch(r"([a-z0-9][a-z0-9-]*)=(.*)", entry)
        if not (named[2] if named else entry):
            raise click.BadParameter("it is empty")
        if named:
            layers[named[1]] = named[2]
        else:
            main = entry
    # Only a deploy or a restore gives a layer its store. The other commands find it in the records.
    deploys = any(each.name == "move_in" for each in context.command.params)
    if deploys or context.command.name == "restore":
        context.params["layer_stores"] = layers
    elif layers and context.command.name in ("encrypt", "rekey"):
        raise click.BadParameter("this works on one store: give its address without LAYER=")
    return main


def _runner(context: click.Context, flag: click.Parameter, given: str | None) -> str | None:
    context.params["default_runner"] = None  # for the config file to fill in
    return given


as_json = switch("--json", "as_json", help="Print the result as JSON.")
confirm = switch("-c", "--confirm", help="Do not ask before making changes.")
_store = click.option(
    "--store",
    metavar="[LAYER=]ADDRESS",
    multiple=True,
    callback=_stores,
    help="Where records and state are kept: a directory, s3://BUCKET/PREFIX or "
    "kubernetes://NAMESPACE. The default is DUNNAGE_STORE, or one in DUNNAGE_HOME. To give a "
    "layer its own store in a plan, deploy or restore, add one more with LAYER=.",
)
store = together(config_deployment.option, _store, identity)
package = click.option(
    "--package",
    metavar="PKG",
    callback=not_empty,
    help="Take the code and programs from this package, if another machine deployed it.",
)
tmpdir = click.option(
    "--tmpdir", metavar="DIR", help="Keep temporary files in this directory, the engine's too."
)
parallel = click.option(
    "--parallel",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many components to run at once. The default is two for each core, but at "
    "most ten, and one for each GiB of memory. Lower it for root modules with many "
    "provider aliases.",
)
runner = click.option(
    "--runner",
    type=click.Choice(["pod", "local"]),
    callback=_runner,
    help="Run the engines in pods of the cluster, or on this machine.",
)
pass_env = listing(
    "--pass-env",
    metavar="[COMPONENT:]NAME",
    help="Let the engine see this variable of the shell. Patterns such as 'AWS_*' work.",
)
ignore_untracked = switch(
    "--ignore-untracked", help="Go on though resources may exist that are not in the state."
)
retarget = switch(
    "--retarget", help="Go on though an account, project or cluster is not the recorded one."
)
provider_mirrors = click.option(
    "--provider-mirror",
    "provider_mirrors",
    multiple=True,
    metavar="MIRROR",
    help="Take providers from here first: a directory, a URL or conda-forge.",
)
_COMPONENTS_HELP = (
    "Select components by name or pattern. A leading '-' excludes. A part's path, such as "
    "tree/unit or network/, selects only what it matches, without the required components."
)
_layers = listing("--layer", "layers", metavar="LAYER", help="Work only on this layer.")
selection = together(listing("--components", metavar="A,B,-C", help=_COMPONENTS_HELP), _layers)
aiming = together(
    switch("--with-dependencies", help="Select only what is named, and all that it comes after."),
    switch("--with-dependents", help="Select only what is named, and all that comes after it."),
    switch(
        "--changed",
        help="Work only on parts whose code, programs or inputs differ from their record, or "
        "that did not finish, and on what their outputs reach. The rest is not checked for drift.",
    ),
    click.option(
        "--target",
        "targets",
        multiple=True,
        metavar="[COMPONENT:]ADDRESS",
        help="Work only on this resource or module, and what the engine needs for it. Its part "
        "counts as partly applied until it is deployed in full.",
    ),
    click.option(
        "--replace",
        multiple=True,
        metavar="[COMPONENT:]ADDRESS",
        help="Replace this resource, as part of the whole plan.",
    ),
    switch(
        "--refresh-only",
        help="Only update the root modules' states and outputs to what exists. Nothing else runs.",
    ),
)
variant = together(
    click.option(
        "-f",
        "--flavor",
        metavar="NAME",
        help="Take the components of this flavor. An archive must have been built with it.",
    ),
    click.option(
        "-a",
        "--architecture",
        metavar="ARCH",
        help="Take the components for a cluster of amd64 or arm64. An archive must have been built"
        " for it.",
    ),
)
registry_overrides = click.option(
    "--registry-override",
    "registry_overrides",
    multiple=True,
    metavar="FROM=TO",
    callback=parsed(joined_pairs),
    help="Pull images that start with FROM from TO instead. The longest match wins, and "
    "the package keeps the original name.",
)
of_an_index = click.option(
    "-a",
    "--architecture",
    metavar="ARCH",
    help="Take this architecture from a registry that has several.",
)
transport = together(
    switch(
        "--plain-http",
        help="Reach registries over HTTP where they offer no TLS. Loopback needs no flag.",
    ),
    switch("--insecure-skip-tls-verify", help="Do not check registries' certificates."),
)
cluster = together(
    click.option(
        "--kubeconfig",
        metavar="FILE",
        callback=not_empty,
        help="Reach the cluster with this file. The default is the one that it was deployed with, "
        "then KUBECONFIG, then ~/.kube/config.",
    ),
    click.option(
        "--context", metavar="NAME", callback=not_empty, help="Use this context of the kubeconfig."
    ),
)
set_values = click.option(
    "--set-values",
    multiple=True,
    metavar="PATH=VALUE,…",
    callback=parsed(lambda given: flag_parsers.typed_values(joined_pairs(given))),
    help="Set values, over the values files. true, false and whole numbers are typed, and "
    "'quotes' keep them text.",
)
namespace = click.option(
    "-n",
    "--namespace",
    metavar="NAME",
    help="Use this namespace in place of the package's one. The deployment is then "
    "PACKAGE-override-NAME.",
)
timeout = click.option(
    "--timeout",
    metavar="TIME",
    callback=parsed(flag_parsers.duration),
    help="The limit for each Helm operation and health check, such as 90s or 1h30m. The "
    "default is 15m.",
)
waiting_time = click.option(
    "--timeout",
    metavar="TIME",
    callback=parsed(flag_parsers.duration),
    help="Wait no longer than this, such as 90s or 1h30m.",
)
retries = click.option(
    "--retries",
    type=click.IntRange(min=0),
    metavar="N",
    help="How many attempts each push gets. The default is 3.",
)
for_kubernetes = together(
    cluster,
    namespace,
    switch("--connected", help="Push no images or repos: the cluster reaches their sources."),
    switch(
        "--adopt-existing-resources",
        "--take-ownership",
        "take_ownership",
        help="Adopt Kubernetes objects that exist already.",
    ),
    switch("--force-conflicts", help="Take over fields that another manager owns."),
    timeout,
    retries,
)
shasum = click.option(
    "--shasum",
    metavar="SHA256",
    help="Refuse an archive, or an OCI manifest, with another checksum. For a split "
    "archive, give that of the whole. A URL needs it.",
)
base = click.option(
    "--base",
    multiple=True,
    metavar="PKG",
    help="Take what a differential package leaves out from this one, which cannot be a URL.",
)
max_package_size = click.option(
    "-m",
    "--max-package-size",
    type=click.IntRange(min=0),
    metavar="MB",
    help="Split the archive into parts of this size.",
)
public_key = together(
    click.option(
        "-k",
        "--key",
        metavar="FILE",
        callback=keyless_flags.key_or_signer,
        help="Refuse a package that this public key did not sign. It may be a KMS key's URI.",
    ),
    keyless_flags.flags,
)
trusting = together(
    public_key,
    click.option(
        "--verify",
        "verification",
        metavar="MODE",
        callback=parsed(flag_parsers.verification),
        help="always refuses unsigned packages. if-possible (the default) needs the key of a "
        "signed one. never skips the check, also that of the key that a deployment remembers.",
    ),
)
signing = together(
    click.option(
        "--signing-key",
        metavar="FILE",
        callback=not_empty,
        help="Sign with this private key, or with the KMS key at this URI.",
    ),
    click.option(
        "--signing-key-pass",
        "password",
        metavar="PASSWORD",
        help="The key's password. Other users can see a flag, so prefer COSIGN_PASSWORD or the "
        "prompt.",
    ),
)
skip_validate = switch(
    "--skip-validate", help="Do not run the engine's `validate` on root modules while building."
)
building = together(provider_mirrors, variant, registry_overrides, transport)
for_a_folder = together(
    pairs("--set-template", "templates", help="Fill a package template, if PKG is a directory."),
    building,
    shasum,
    base,
)
variables = together(
    pairs("--set", "variables", help="Set a variable. The value is taken whole, commas included."),
    secret_variables,
)
ephemeral = together(
    pairs("--set", "variables", help="Give an ephemeral variable, which is never stored."),
    secret_variables,
    click.option(
        "--values", multiple=True, metavar="FILE", help="Give ephemeral values, from this file."
    ),
    set_values,
)
_VALUES_HELP = "Add a values file. Later ones win."
var_files = click.option(
    "--var-file",
    "var_files",
    multiple=True,
    metavar="[COMPONENT:]FILE",
    help="Give a .tfvars or .tfvars.json file to the root modules that declare its variables, or "
    "to those of one component or part. It wins over the package, and --set wins over it.",
)
_in_any_deploy = together(
    set_values,
    var_files,
    click.option(
        "--name",
        metavar="NAME",
        callback=not_empty,
        help="Name the deployment. Each name has its own state.",
    ),
    pass_env,
    retarget,
    switch(
        "--reuse-inputs",
        help="Keep the variables and values that the last deploy gave and this one does not.",
    ),
    switch("--reset-inputs", help="Let those that this deploy omits go back to their defaults."),
    switch(
        "--ignore-local-state", help="Start with no state, though a state file lies by the code."
    ),
    switch("--skip-version-check", help="Go on though the package asks for a newer Zarf."),
    switch("--replace-package", help="Go on though the deployment holds another package."),
    switch("--prune", help="Destroy deployed components that the package no longer has."),
    for_kubernetes,
    store,
    click.option(
        "--move-in/--no-move-in",
        default=None,
        help="Whether the records move into a cluster that the package provides. By default they "
        "do.",
    ),
    runner,
    parallel,
    tmpdir,
)
_values = click.option("-v", "--values", multiple=True, metavar="FILE", help=_VALUES_HELP)
package_with_inputs = together(
    click.option(
        "--package",
        metavar="PKG",
        callback=not_empty,
        help="Run this package's code, which need not be deployed yet. Inputs are then laid over "
        "the recorded ones. Without it, only ephemeral inputs count.",
    ),
    variables,
    _values,
    set_values,
    var_files,
    shasum,
    trusting,
)
deploy_inputs = together(
    variables,
    _values,
    selection,
    _in_any_deploy,
    for_a_folder,
    skip_validate,
    trusting,
)
zarf_deploy_inputs = together(
    secret_variables,
    zarf_listing("-v", "--values", metavar="FILE", help=_VALUES_HELP),
    zarf_listing("--components", metavar="A,B,-C", help=_COMPONENTS_HELP),
    _layers,
    _in_any_deploy,
    skip_validate,
)


_Command = TypeVar("_Command", bound=Callable[..., object])


def output_format(summary: str) -> Callable[[_Command], _Command]:
    """Zarf's choice between a table, JSON and YAML."""
    forms = click.Choice(["table", "json", "yaml"])
    return click.option("-o", "--output-format", "form", type=forms, default="table", help=summary)

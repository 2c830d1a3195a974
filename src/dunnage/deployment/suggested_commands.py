"""Completing the commands that messages suggest, so that they work when pasted anywhere."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from dunnage import host
from dunnage.errors import Problem

if TYPE_CHECKING:
    from dunnage.cluster.target import ClusterTarget
    from dunnage.crd.summary import Managed
    from dunnage.state.ledger import Ledger
    from dunnage.state.records import NodeRecord
    from dunnage.state.stores.base import Store

Access = Mapping[str, str]
"""The flags that lead to a deployment from any directory, such as `--store`, with their values.

The files of `--identity` are joined as in PATH.
"""

_CLUSTER = ("--kubeconfig", "--context")
_STORE = ("--store", "--identity", *_CLUSTER)
FLAGS_OF = {
    "approve": _CLUSTER,
    **dict.fromkeys(("history", "kubeconfig", "output", "state", "status"), _STORE),
    # These run an engine, and so may need the secrets that a deployment file refers to.
    **dict.fromkeys(
        ("deploy", "drift", "exec", "plan", "remove", "rollback"), ("--config", *_STORE)
    ),
}
_COMMAND = rf"dunnage (?:{'|'.join(FLAGS_OF)}) "
_IN_A_MESSAGE = re.compile(
    rf"(?:(?<=`)|(?<=&& )){_COMMAND}[^`\n]+(?=`)|(?:^|(?<=  )){_COMMAND}.+", re.MULTILINE
)


def access_from(
    options: Mapping[str, Any], deployment_file: str | None = None, identities: Sequence[str] = ()
) -> dict[str, str]:
    """What a command was given, with absolute paths."""
    store = str(options.get("store") or os.environ.get("DUNNAGE_STORE") or "")
    if "@" in store and "://" in store:  # credentials, which opening the store refuses
        store = ""
    given = {
        "--config": _lasting_file(deployment_file),
        "--store": store if "://" in store else _absolute(store),
        "--identity": os.pathsep.join(filter(None, map(_lasting_file, identities))),
        "--kubeconfig": _absolute(options.get("kubeconfig")),
        "--context": options.get("context"),
    }
    return {flag: value for flag, value in given.items() if value}


def access_to(ledger: Ledger) -> dict[str, str]:
    """What leads to these records, however they were found."""
    from dunnage.deployment.clusters.select import cluster_of

    cluster = next(filter(None, map(cluster_of, ledger.in_order())), None)
    return access_to_store(ledger.outside or ledger.store, ledger.access, cluster)


def access_to_store(
    store: Store, given: Mapping[str, Any], cluster: ClusterTarget | None = None
) -> dict[str, str]:
    """`given` has the command's own cluster flags, and `cluster` is the one deployed to."""
    flags = access_from({**given, "store": store.address})
    if store.address == str((host.home_folder() / "store").resolve()):
        if not os.environ.get("DUNNAGE_STORE"):
            del flags["--store"]
    elif store.address.startswith("kubernetes://"):
        from dunnage.state.stores.kubernetes import ClusterStore

        assert isinstance(store, ClusterStore)
        flags["--store"], target = store.label, store.target
        if len(target.kubeconfig) == 1 and (not cluster or cluster.identity == target.identity):
            flags |= {"--kubeconfig": target.kubeconfig[0], "--context": target.context}
        elif target.kubeconfig:  # the flags take one file, and choose the deploy's cluster too
            query = {"kubeconfig": os.pathsep.join(target.kubeconfig), "context": target.context}
            flags["--store"] += f"?{urlencode(query, safe='/:')}"
    return {flag: value for flag, value in flags.items() if value}


def completed(command: str, access: Access) -> str:
    """A dunnage command with the flags that it takes and lacks. They go before any ` -- `."""
    own, dashes, rest = command.partition(" -- ")
    words = [word.partition("=")[0] for word in own.split()]
    taken = FLAGS_OF.get("".join(words[1:2]), ())
    for flag in (each for each in taken if each in access and each not in words):
        values = access[flag].split(os.pathsep) if flag == "--identity" else [access[flag]]
        own += "".join(f" {flag} {shlex.quote(value)}" for value in values)
    return own + dashes + rest


def with_access(text: str, access: Access) -> str:
    """Complete each command in a message: those in backticks, and those on a line of their own."""
    return _IN_A_MESSAGE.sub(lambda found: completed(found[0], access), text) if access else text


def problem_with_access(problem: Problem, access: Access) -> Problem:
    summary, detail, remedy = (
        with_access(each, access) for each in (problem.summary, problem.detail, problem.remedy)
    )
    return replace(problem, summary=summary, detail=detail, remedy=remedy)


def results_with_access(data: Any, access: Access) -> Any:
    """Complete the `importCommand` of each untracked resource in a result's JSON."""
    if isinstance(data, list):
        return [results_with_access(each, access) for each in data]
    if not isinstance(data, dict):
        return data
    found = {key: results_with_access(each, access) for key, each in data.items()}
    if isinstance(command := data.get("importCommand"), str) and "disposable" in data:
        found["importCommand"] = completed(command, access)
    return found


def selection_flags(components: Sequence[str], layers: Sequence[str]) -> Iterator[str]:
    for flag, names in (("--layer", layers), ("--components", components)):
        yield from (flag, ",".join(names)) if names else ()


def is_reconciled(managed: Managed | None) -> bool:
    """Whether the controller is at work on it, so that commands which change it are refused."""
    return bool(managed and managed.state != "suspended")


def fix_command(
    name: str, managed: Managed | None, access: Access, flags: Sequence[str] = ()
) -> str:
    """The command that corrects drift. For the controller, it sets the Package's drift mode."""
    if not (managed and is_reconciled(managed)):
        return completed(shlex.join(("dunnage", "drift", name, "--fix", *flags)), access)
    from dunnage.crd.names import DEFINITION

    cluster = (word for flag in _CLUSTER if flag in access for word in (flag, access[flag]))
    patch = ("--type", "merge", "-p", '{"spec":{"drift":"correct"}}')
    return shlex.join(
        ("kubectl", "patch", DEFINITION, name, "-n", managed.namespace, *patch, *cluster)
    )


def redeploy_command(ledger: Ledger, record: NodeRecord) -> str:
    """The command that deploys a node's layer again. `PKG` stands for a package of unknown path."""
    same = (each for each in reversed(ledger.history) if each.package == record.package)
    own = (each for each in reversed(ledger.history) if each.source == record.source)
    file = next((each.deployment_file for each in own if each.deployment_file), None)
    words = ["dunnage", "deploy", next((each.origin for each in same if each.origin), "PKG")]
    if ledger.name != record.package.name:
        words += ("--name", ledger.name)
    words += ("--layer", record.layer, "--reuse-inputs")
    if record.desired.context and record.desired.context.connected:
        words.append("--connected")
    if file := _lasting_file(file):
        words += ("--config", file)
    command = completed(shlex.join(words), access_to(ledger))
    # Actions and relative file targets start from the directory that a deploy is run in.
    local = (
        each for each in ledger.in_order() if each.layer == record.layer and not each.in_cluster
    )
    folder = next((each.desired.context.folder for each in local if each.desired.context), "")
    return f"cd {shlex.quote(folder)} && {command}" if folder else command


def _lasting_file(path: str | None) -> str:
    """The absolute path, unless it leads to a pipe or to nothing on this machine."""
    found = _absolute(path)
    exists = os.path.isfile(found)  # noqa: PTH113 - Path raises for what we may not look at
    return found if exists and not found.startswith(("/dev/", "/proc/")) else ""


def _absolute(path: str | os.PathLike[str] | None) -> str:
    return str(host.typed_path(path).absolute()) if path else ""

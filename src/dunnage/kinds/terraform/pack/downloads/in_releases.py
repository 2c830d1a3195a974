"""The charts that a `helm_release` or a `helm_template` would download."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dunnage.cluster.documents import dump_documents, load_documents
from dunnage.cluster.objects import dig
from dunnage.definition.values import merge_values
from dunnage.errors import DunnageError, Location
from dunnage.hcl.ast import Block
from dunnage.hcl.evaluator import Names
from dunnage.hcl.values import GAP
from dunnage.kinds.terraform.pack.downloads.instances import InstanceScope, text_of
from dunnage.kinds.terraform.pack.downloads.needs import ChartNeed, ReleaseValues, chart_place
from dunnage.kinds.terraform.pack.shell.text import UNKNOWN_PART, is_known
from dunnage.oci.credentials import Login

_IN_ADDED_REPOSITORY = re.compile(r"[\w-]+/[\w-]+")  # as in `bitnami/redis`


def registry_logins(root: InstanceScope) -> dict[str, Login]:
    """The logins in the root module's `provider "helm"` blocks, by host."""
    found = {}
    for _, block in root.node.module.blocks("provider"):
        for name in ("registry", "registries") if block.labels == ("helm",) else ():
            for each in root.nested(block, name, {}):
                if login := _login(each.get("username"), each.get("password")):
                    found[text_of(each.get("url")).removeprefix("oci://").split("/")[0]] = login
    return found


def charts_of(
    block: Block, scope: InstanceScope, names: Names, owner: str, location: Location
) -> Iterator[ChartNeed]:
    def value(name: str) -> Any:
        return scope.value(block.attributes[name], names) if name in block.attributes else None

    def text(name: str) -> str:
        return text_of(value(name))

    def file(name: str) -> Path | None:
        return path if scope.files.has(path := scope.files.locate(text(name))) else None

    address, chart = chart_place(text("repository"), text("chart"))
    certificate, key = file("repository_cert_file"), file("repository_key_file")
    has_own_authority = text("repository_ca_file") and not address.startswith("oci://")
    need = ChartNeed(
        address=address,
        chart=chart,
        owner=owner,
        location=location,
        is_for_provider=True,
        version=text("version").strip() or (">0.0.0-0" if text("devel") == "true" else ""),
        verify=text("verify") == "true",
        login=_login(value("repository_username"), value("repository_password")),
        passes_login=text("pass_credentials") == "true",
        client_certificate=(certificate, key) if certificate and key else None,
        own_authority="repository_ca_file" if has_own_authority else "",
        release=_release(lambda name: scope.nested(block, name, names), value),
    )
    # Helm takes a chart of that name in the working directory before it asks any repository.
    local = scope.files.locate(chart or address)
    if local and (scope.files.has(local) or scope.files.has(local / "Chart.yaml")):
        if text("dependency_update") not in ("", "false"):
            yield from _dependencies(local, need, scope)
    elif (
        chart
        or "://" in address
        or not is_known(address[:1])
        or _IN_ADDED_REPOSITORY.fullmatch(address)
    ):
        yield need


def _login(username: Any, password: Any) -> Login | None:
    is_given = all(each and isinstance(each, str) for each in (username, password))
    return Login(username, password) if is_given else None


def _release(nested: Callable[[str], list[Any]], value: Callable[[str], Any]) -> ReleaseValues:
    flags = []
    for each in nested("set"):
        flag = {"string": "--set-string", "literal": "--set-literal"}.get(text_of(each.get("type")))
        flags.append((flag or "--set", text_of(each.get("name")), text_of(each.get("value"))))
    for each in nested("set_list"):
        items = each.get("value") if isinstance(each.get("value"), list) else []
        flags.append(("--set", text_of(each.get("name")), f"{{{','.join(map(text_of, items))}}}"))
    for each in (*nested("set_sensitive"), *nested("set_wo")):
        flags.append(("--set-string", text_of(each.get("name")), GAP))
    documents = value("values")
    return ReleaseValues(
        text_of(value("name")),
        text_of(value("namespace")) or "default",
        tuple(map(text_of, documents)) if isinstance(documents, list) else (),
        tuple(flags),
    )


def _dependencies(folder: Path, parent: ChartNeed, scope: InstanceScope) -> Iterator[ChartNeed]:
    """With `dependency_update`, Helm fetches all that a local chart declares if one is missing."""

    def read(name: str) -> str:
        return file.text if (file := scope.files.read(folder / name)) else ""

    listed = (
        dig(_loaded(read(name)), "dependencies") for name in ("Chart.yaml", "requirements.yaml")
    )
    declared = [d for each in listed if isinstance(each, list) for d in each if isinstance(d, dict)]
    present = [path for path in folder.glob("charts/*") if path.is_dir() or scope.files.has(path)]
    if all(
        any(path.name.startswith(str(each.get("name"))) for path in present) for each in declared
    ):
        return
    release, merged = parent.release or ReleaseValues("", ""), dict[str, Any]()
    for text in (read("values.yaml"), *release.documents):
        merged = merge_values(merged, _loaded(UNKNOWN_PART.sub("unknown", text)))
    for each in declared:
        address, chart = chart_place(str(each.get("repository", "")), str(each.get("name", "")))
        if address.startswith(("http://", "https://", "oci://")):
            yield ChartNeed(
                address=address,
                chart=chart,
                owner=parent.owner,
                location=parent.location,
                is_for_provider=True,
                version=str(each.get("version", "")),
                release=_as_subchart(release, merged, each),
            )


def _as_subchart(
    release: ReleaseValues, values: Mapping[str, Any], declared: Mapping[str, Any]
) -> ReleaseValues | None:
    """The parent's values as the subchart sees them. None if they turn it off."""
    if dig(values, *str(declared.get("condition", "")).split(".")) is False:
        return None
    key = str(declared.get("alias") or declared.get("name"))
    own = [{"global": values.get("global") or {}}, values.get(key) or {}]
    flags = tuple(
        (flag, name.removeprefix(f"{key}."), text)
        for flag, name, text in release.flags
        if name.startswith((f"{key}.", "global."))
    )
    return replace(release, documents=tuple(dump_documents([each]) for each in own), flags=flags)


def _loaded(text: str) -> dict[str, Any]:
    try:
        documents = load_documents(
            text, "the chart", unquoted=lambda word: {"true": True, "false": False}.get(word, word)
        )
    except DunnageError:
        return {}  # the provider says what is wrong
    return documents[0] if documents and isinstance(documents[0], dict) else {}

"""What `inspect` shows of a package, including its SBOM."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from rich.text import Text

from dunnage.archive.cyclonedx import property_of
from dunnage.cli.views.text import columns, count, headed, line, prose, size
from dunnage.definition.document import dump_yaml
from dunnage.display import literal
from dunnage.packager.inspect import Inspection

Shown = tuple[Any, list[Text]]
"""As JSON, and as text."""


def summary(found: Inspection) -> Iterator[Text]:
    yield line((str(found.package), "bold"), f"  {prose(found.description)}".rstrip())
    facts = {"digest": found.package.digest, "built": found.built}
    facts["platforms"] = ", ".join(found.platforms)
    yield from columns([((key, "dim"), text) for key, text in facts.items() if text])
    yield line()
    rows = [
        ((c.name, "bold"), c.layer, ", ".join(c.kinds), c.selected, prose(c.description))
        for c in found.components
    ]
    yield from columns([headed("COMPONENT", "LAYER", "KIND", "SELECTED", ""), *rows])
    for section in (_variable_lines(found), _program_lines(found), _download_lines(found)):
        if section:
            yield line()
            yield from section


def _variable_lines(found: Inspection) -> list[Text]:
    rows = [
        (
            (each["name"], "bold"),
            literal(each["default"]) if "default" in each else "(none)",
            prose(each.get("description", "")),
        )
        for each in found.variables
    ]
    return columns([headed("VARIABLE", "DEFAULT", ""), *rows]) if rows else []


def _program_lines(found: Inspection) -> list[Text]:
    rows = [(p.role, p.name, p.version, p.platform, size(p.size)) for p in found.programs]
    return (
        columns([headed("CARRIES", "NAME", "VERSION", "PLATFORM", "SIZE"), *rows]) if rows else []
    )


def _download_lines(found: Inspection) -> list[Text]:
    rows = [
        (d.source, f"{d.name} {d.version}" if d.role == "chart" else "", d.sha256[:12], d.component)
        for d in found.downloads
    ]
    return columns([headed("DOWNLOADS", "CHART", "SHA-256", "FOR"), *rows]) if rows else []


def _definition(found: Inspection) -> Shown:
    return found.definition, yaml_lines(found.definition)


def yaml_lines(data: Any) -> list[Text]:
    return [line(each) for each in dump_yaml(data).splitlines()]


def _images(found: Inspection) -> Shown:
    return {"images": list(found.images)}, [line(f"- {each}") for each in found.images]


def _contents(found: Inspection) -> Shown:
    rows = [(each.name, size(each.size)) for each in found.entries]
    programs = _program_lines(found)
    lines = [*columns([headed("ENTRY", "SIZE"), *rows]), *[line()] * bool(programs), *programs]
    return found.model_dump(mode="json", include={"entries", "programs"}), lines


def _inputs(found: Inspection) -> Shown:
    inputs = {each.name: each.inputs for each in found.components if each.inputs}
    rows = [
        ((component, "bold"), name, literal(data))
        for component, given in inputs.items()
        for name, data in given.items()
    ]
    lines = _variable_lines(found)
    if rows:
        lines += [*[line()] * bool(lines), *columns([headed("COMPONENT", "INPUT", "VALUE"), *rows])]
    return {"variables": list(found.variables), "inputs": inputs}, lines


def _digest(found: Inspection) -> Shown:
    return {"digest": found.package.digest}, [line(found.package.digest)]


PARTS: dict[str, Callable[[Inspection], Shown]] = {
    "definition": _definition,
    "contents": _contents,
    "inputs": _inputs,
    "images": _images,
    "digest": _digest,
}


def sbom_lines(document: dict[str, Any]) -> list[Text]:
    if not (rows := list(_rows(document, ""))):
        return [line("The package holds no programs, modules, charts, images or files.")]
    return list(columns([headed("ROLE", "NAME", "VERSION", "SHA-256", "NOTES"), *rows]))


def _rows(holder: dict[str, Any], indent: str) -> Iterator[tuple[str, ...]]:
    for each in holder.get("components", ()):
        if not (role := property_of(each, "role")):
            continue
        found = sum(not property_of(part, "role") for part in each.get("components", ()))
        commits = [f"commit {c['uid'][:12]}" for c in each.get("pedigree", {}).get("commits", ())]
        inside = f"{count(found, 'package')} inside" if found else ""
        notes = ", ".join(filter(None, [property_of(each, "platform"), *commits, inside]))
        digest = "".join(hashed["content"][:12] for hashed in each.get("hashes", ()))
        yield indent + role, each["name"], each.get("version", ""), digest, notes
        yield from _rows(each, indent + "  ")

"""The text of the definition that `new` writes, comments included."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from dunnage.definition.models import EngineSettings
from dunnage.errors import Location
from dunnage.protocol.discover import ComponentDraft, EngineSign, MissingInput

# Native programs that find their files from where they are. Others cannot be bundled.
_CONDA = {
    **{name: name for name in ("jq", "kustomize", "cosign", "crane", "syft", "gh")},
    "sops": "go-sops",
    "yq": "go-yq",
    "kubectl": "kubernetes-client",
    "helm": "kubernetes-helm",
}
_PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)(\./|[A-Za-z_])[\w ./*(),'-]*")
_WIDTH = 100


@dataclass
class ScaffoldComponent:
    name: str
    kind: str
    source: str
    draft: ComponentDraft
    needs: dict[str, Location] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    """The variable that feeds each."""


@dataclass
class Outline:
    name: str
    entries: list[ScaffoldComponent]
    variables: dict[str, list[tuple[ScaffoldComponent, MissingInput]]]
    provider_mirrors: list[str]
    passed_over: dict[str, str]

    @cached_property
    def engine(self) -> EngineSign:
        """The one that most components use."""
        signs = [entry.draft.engine for entry in self.entries if entry.draft.engine]
        votes = Counter((sign.name, sign.version) for sign in signs)
        default = EngineSign(EngineSettings().name, "")
        return max(signs, key=lambda sign: votes[sign.name, sign.version], default=default)

    @cached_property
    def programs(self) -> dict[str, Location]:
        drafts = (entry.draft for entry in reversed(self.entries))
        return dict(sorted({n: at for draft in drafts for n, at in draft.programs.items()}.items()))

    @property
    def tools(self) -> dict[str, str]:
        return {name: _CONDA[name] for name in self.programs if name in _CONDA}


def definition_text(outline: Outline) -> str:
    head = [
        "# `dunnage explain .` shows what each component gets, and `dunnage create .` packs it.",
        "kind: ZarfPackageConfig",
        "metadata:",
        f"  name: {_scalar(outline.name)}",
        "  version: 0.1.0",
    ]
    components = [list(_component(entry, outline)) for entry in outline.entries]
    components[0].insert(0, "components:")
    if components[1:]:
        order = "Each waits for those above it. With `needs`, it waits only for the ones named."
        link = "An input can take another component's output: ${{ outputs.COMPONENT.NAME }}"
        components[0][:0] = [f"# {order}", f"# {link}"]
    left = [f"{path} is left out: it is {why}." for path, why in outline.passed_over.items()]
    sections = [
        head,
        [*_engine(outline.engine, ""), *_mirrors(outline)],
        list(_tools(outline)),
        list(_variables(outline)),
        *components,
        [line for text in left for line in _comment(text, "")],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _engine(sign: EngineSign, indent: str) -> Iterator[str]:
    why = f"As in {sign.reason}." if sign.reason else "Nothing here tells which engine you use."
    other = "" if sign.reason else " The other is terraform."
    yield from _comment(why + other, indent)
    yield f"{indent}engine:"
    yield f"{indent}  name: {sign.name}"
    if sign.version:
        yield f"{indent}  version: {_scalar(sign.version)}"


def _mirrors(outline: Outline) -> Iterator[str]:
    if outline.provider_mirrors:
        yield "providerMirrors:"
        yield from (f"  - {_scalar(mirror)}" for mirror in outline.provider_mirrors)
    else:
        yield "# Providers come from their registries, unless you list mirrors:"
        yield "# providerMirrors: [conda-forge]"


def _tools(outline: Outline) -> Iterator[str]:
    if outline.tools:
        yield "# Bundled in the package, and put on PATH."
        yield "tools:"
    for name, package in outline.tools.items():
        yield f"  - name: {name}  # {_one_line(str(outline.programs[name]))}"
        yield f"    conda: {package}"
    if others := [name for name in outline.programs if name not in outline.tools]:
        yield "# The deploying machine needs these, or `tools` entries with `source` and `shasum`:"
        yield from (f"#   {name} ({_one_line(str(outline.programs[name]))})" for name in others)


def _variables(outline: Outline) -> Iterator[str]:
    if outline.variables:
        yield "# Required inputs that nothing supplies. Give each a `default`, or use --set."
        yield "variables:"
    for name, uses in outline.variables.items():
        if uses[1:]:
            users = ", ".join(entry.name for entry, _ in uses)
            yield from _comment(f"Shared by {users}. Split it if their values differ.", "  ")
        declared = uses[0][1].type
        shape = f"  # {_one_line(declared)[:60]}" if declared not in ("string", "any") else ""
        yield f"  - name: {_scalar(name)}{shape}"
        if description := next((each.description for _, each in uses if each.description), ""):
            # A package template would be filled in here, and has no escape.
            text = " ".join(description.split()).replace("###ZARF_", "ZARF_")
            yield f"    description: {_scalar(text)}"
        yield "    prompt: true"
        if any(each.sensitive for _, each in uses):
            yield "    sensitive: true"


def _component(entry: ScaffoldComponent, outline: Outline) -> Iterator[str]:
    draft = entry.draft
    yield f"  - name: {_scalar(entry.name)}"
    if draft.description:
        yield f"    description: {_scalar(draft.description)}"
    yield "    required: true"
    if entry.needs:
        yield "    needs:"
    for name, location in entry.needs.items():
        yield f"      - {_scalar(name)}  # {_one_line(str(location))}"
    if entry.inputs:
        yield "    inputs:"
    for name, variable in entry.inputs.items():
        yield f"      {_scalar(name)}: ${{{{ vars.{variable} }}}}"
    yield f"    {entry.kind}:"
    yield f"      source: {_scalar(entry.source)}"
    own, common = draft.engine, outline.engine
    if own and (own.name != common.name or own.version not in (None, common.version)):
        yield from _engine(own, "      ")
    if draft.pass_env:
        yield "      passEnv:  # the engine sees no other cloud setting of your shell"
    for pattern, user in draft.pass_env.items():
        yield f"        - {_scalar(pattern)}  # for {_one_line(user)}"
    if downloads := list(dict.fromkeys(draft.downloads)):
        yield f"      {'' if any(each.is_active for each in downloads) else '# '}downloads:"
    for each in downloads:
        yield from _comment(each.comment, "        ")
        yield f"        {'' if each.is_active else '# '}- {_one_line(each.text)}"
    for hint in draft.hints:
        yield from _comment(hint, "      ")


def _scalar(text: str) -> str:
    if _PLAIN.fullmatch(text) and text == text.strip():
        return text
    return '"' + _one_line(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def _one_line(text: str) -> str:
    """YAML spells these escapes as Python does."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _comment(text: str, indent: str) -> Iterator[str]:
    """A line that starts with a space is a command, and stays whole."""
    for line in map(_one_line, text.split("\n")):
        width = _WIDTH - len(indent) - 2
        wrapped = textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)
        yield from (f"{indent}# {each}" for each in ([line] if line[:1] == " " else wrapped))

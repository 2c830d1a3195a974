"""Rendering a chart or a manifest, with its patches and Zarf's edits applied."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from dunnage.cluster.client import Cluster
from dunnage.cluster.documents import Object, unshared
from dunnage.cluster.objects import (
    HOOK,
    annotation,
    group_kind,
    hook_events,
    name_of,
    namespace_of,
    without_source,
)
from dunnage.frozen import Frozen
from dunnage.kinds.helm.chart import TOKEN, ChartRecipe, Recipe, release_of
from dunnage.kinds.helm.chart_crds import chart_crds
from dunnage.kinds.helm.cli import open_helm
from dunnage.kinds.helm.namespaces import Namespaces, is_namespace
from dunnage.kinds.helm.patches import patched
from dunnage.kinds.helm.post_render import Edits
from dunnage.kinds.helm.standing import read_standing
from dunnage.protocol.steps import Run
from dunnage.state.records import digest_of
from dunnage.templating.templater import Templater

MEMORY = "rendering"
_SHORTEST_SECRET = 8
_STAGES = ("install", "upgrade", "delete", "rollback")
_HOOK_EVENTS = {"test", "test-success", *(f"{w}-{s}" for w in ("pre", "post") for s in _STAGES)}


class RenderedFrom(Frozen):
    """The fact that ties a stored manifest to what it was rendered from."""

    inputs: str = ""
    tokens: tuple[str, ...] = ()
    """Those in the chart's own output. Their values are among the inputs."""
    namespaces: tuple[Object, ...] = ()
    """Those that it declares, which the stored manifest lacks."""
    manifest: str = ""


@dataclass(frozen=True)
class Rendered:
    objects: list[Object]
    hooks: list[Object]
    memory: RenderedFrom
    crds: Sequence[Object] = ()
    """From the chart's `crds` directories."""
    notes: Sequence[str] = ()
    """On what is left out."""


class Renderer:
    def __init__(
        self, run: Run, cluster: Cluster, recipe: Recipe, templater: Templater, edits: Edits
    ) -> None:
        self._run, self._cluster, self._recipe = run, cluster, recipe
        self._templater, self._edits, self._release = templater, edits, release_of(run)

    def crds(self) -> list[Object]:
        """The objects of the chart's `crds` directories, patched."""
        return list(filter(None, self._patched(self._crds, must_match=False)))

    def namespaces(self, declared: Sequence[Object]) -> Namespaces:
        home, adopting = self._release.namespace, self._run.context.take_ownership
        earlier = read_standing(self._run) if declared else ()
        return Namespaces(self._cluster, home, declared, earlier, take_ownership=adopting)

    def render(self, verb: Sequence[str]) -> Rendered:
        """Render a chart by a dry run of this Helm command. A manifest needs none."""
        recipe, release = self._recipe, self._release
        if not isinstance(recipe, ChartRecipe):
            return self._edited(unshared(recipe.objects), ())
        with open_helm(self._run, self._cluster) as helm:
            arguments = [*verb, release.name, *recipe.arguments(helm), "--dry-run=server"]
            summary = f"cannot render the chart {recipe.entry.name}"
            text, _ = helm.render([*arguments, f"--namespace={release.namespace}"], summary)
        objects = recipe.objects_in(text, self._templater)
        return self._edited(objects, tuple(sorted(set(TOKEN.findall(text)))))

    @cached_property
    def _crds(self) -> list[Object]:
        return chart_crds(self._run, self._cluster, self._recipe)

    def _patched(self, objects: Sequence[Object], *, must_match: bool) -> list[Object | None]:
        hide_secrets(self._run, objects)
        patches, namespace = self._recipe.patches, self._release.namespace
        return patched(self._run, objects, patches, namespace, must_match=must_match)

    def _edited(self, rendered: list[Object], tokens: tuple[str, ...]) -> Rendered:
        both = self._patched([*rendered, *self._crds], must_match=True)
        objects = list(filter(None, both[: len(rendered)]))
        hide_secrets(self._run, objects)
        hooks = [each for each in objects if annotation(each, HOOK) and not _is_skipped(each)]
        others = [each for each in objects if not annotation(each, HOOK)]
        declared = [each for each in others if is_namespace(each)]
        namespaces = self.namespaces(declared)
        for each in objects:
            self._edits.apply(each, namespaces.agent_label_of)
        memory = RenderedFrom(inputs=self.inputs(tokens), tokens=tokens, namespaces=tuple(declared))
        crds = list(filter(None, both[len(rendered) :]))
        notes = [
            self._run.redactor.text(each) for each in _omissions(objects, self._release.namespace)
        ]
        return Rendered(
            [each for each in others if not is_namespace(each)], hooks, memory, crds, notes
        )

    def inputs(self, tokens: Sequence[str]) -> str:
        """A digest of all that goes into a render, given the tokens in the chart's output."""
        recipe = self._recipe
        own = (
            [recipe.digests(), recipe.values] if isinstance(recipe, ChartRecipe) else recipe.objects
        )
        values = [self._templater.replace(token) for token in tokens]
        patches = [[each.body, each.target, each.options] for each in recipe.patches]
        return digest_of([own, values, asdict(self._edits), str(self._release), *patches])


def hide_secrets(run: Run, objects: Sequence[Object]) -> None:
    """Mask the values of Secrets, which the API server's errors and pods' logs may repeat."""
    found = []
    for each in objects:
        if group_kind(each) == ("", "Secret"):
            found += _texts(each.get("stringData"))
            # The server refuses a value that lacks its quotes, and repeats it.
            run.redactor.add([v for v in _values(each.get("stringData")) if not isinstance(v, str)])
            for encoded in _texts(each.get("data")):
                with suppress(ValueError):
                    found.append(base64.b64decode(encoded).decode())
    # A name such as `postgres` is kept in Secrets too, and masking it would garble the plan.
    words = re.compile(r"[a-z.-]+|[0-9.]+")
    run.redactor.add([t for t in found if len(t) >= _SHORTEST_SECRET and not words.fullmatch(t)])


def _values(mapping: Any) -> list[Any]:
    return list(mapping.values()) if isinstance(mapping, dict) else []


def _texts(mapping: Any) -> list[str]:
    return [each for each in _values(mapping) if isinstance(each, str)]


def _is_skipped(hook: Object) -> bool:
    return not set(hook_events(hook)) <= _HOOK_EVENTS


def _omissions(objects: Sequence[Object], home: str) -> Iterator[str]:
    """Describe each object that is rendered and will not reach the cluster."""
    seen: dict[tuple[object, ...], Object] = {}
    for each in objects:
        name = f"{each['kind']}/{name_of(each)}"
        if events := annotation(each, HOOK):
            if _is_skipped(each):
                yield f"{name} is left out, since Helm has no hook '{events}'."
        elif name_of(each):
            identity = (group_kind(each), namespace_of(each) or home, name_of(each))
            if identity in seen and without_source(seen[identity]) != without_source(each):
                yield f"{name} is defined twice, and only the later definition is applied."
            seen[identity] = each

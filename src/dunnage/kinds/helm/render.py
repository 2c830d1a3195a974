"""The objects that a part wants: rendered anew, or as stored when nothing has changed.

A chart that draws a random password renders differently each time. So the record keeps a digest
of all that went into the stored manifest, and while that holds, the stored manifest is the truth.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from dunnage.cluster.client import Cluster
from dunnage.cluster.documents import Object, unshared
from dunnage.cluster.objects import HOOK, annotation, dig, group_kind, name_of, namespace_of
from dunnage.cluster.objects import without_source as plain
from dunnage.frozen import Frozen
from dunnage.kinds.helm.chart import TOKEN, ChartRecipe, Recipe, release_of
from dunnage.kinds.helm.chart_crds import chart_crds
from dunnage.kinds.helm.cli import open_helm
from dunnage.kinds.helm.namespaces import Namespaces
from dunnage.kinds.helm.patches import patched
from dunnage.kinds.helm.post_render import Edits
from dunnage.kinds.helm.releases import History
from dunnage.protocol.steps import Run
from dunnage.state.records import digest_of
from dunnage.templating.templater import Templater

MEMORY = "rendering"
_SHORTEST_SECRET = 8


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


class Renderer:
    def __init__(
        self, run: Run, cluster: Cluster, recipe: Recipe, templater: Templater, edits: Edits
    ) -> None:
        self._run, self._cluster, self._recipe = run, cluster, recipe
        self._templater, self._edits, self._release = templater, edits, release_of(run)

    def wanted(self, history: History) -> Rendered:
        recipe, stored = self._recipe, history.deployed
        if not isinstance(recipe, ChartRecipe):
            return self.render(())
        memory = RenderedFrom.model_validate(self._run.facts.get(MEMORY, {}))
        if not (stored and memory.manifest == digest_of([stored.objects, stored.hooks])):
            return self._render(recipe, history)
        if memory.inputs != self.inputs(memory.tokens):
            return self._render(recipe, history)
        kept = Rendered(stored.objects, stored.hooks, memory, self.crds())
        hide_secrets(self._run, [*kept.objects, *kept.hooks])
        if recipe.mentions("Release.Revision") or not recipe.mentions("lookup", "Capabilities"):
            return kept
        # It reads the cluster, which may have changed. A second render tells that from chance.
        fresh = self._render(recipe, history)
        if _by_name(fresh) == _by_name(kept):
            return kept
        self._run.stop.sleep(1)  # for a template that reads the clock
        again = self._render(recipe, history)
        return kept if _agrees(_by_name(kept), _by_name(fresh), _by_name(again)) else fresh

    def crds(self) -> list[Object]:
        """The objects of the chart's `crds` directories, patched."""
        return list(filter(None, self._patched(self._crds, must_match=False)))

    def namespaces(self, declared: Sequence[Object]) -> Namespaces:
        adopting = self._run.context.take_ownership
        return Namespaces(self._cluster, self._release.namespace, declared, take_ownership=adopting)

    def _render(self, recipe: ChartRecipe, history: History) -> Rendered:
        last = history.last
        if last is None or last.status == "uninstalling":
            return self.render(["template"])
        if last.pending:  # Helm will not upgrade it, even in a dry run
            return self.render(["template", "--is-upgrade"])
        return self.render(["upgrade", "--reset-values", "--output=json"])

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
        hooks = [each for each in objects if annotation(each, HOOK)]
        others = [each for each in objects if not annotation(each, HOOK)]
        declared = [each for each in others if group_kind(each) == ("", "Namespace")]
        namespaces = self.namespaces(declared)
        for each in objects:
            self._edits.apply(each, namespaces.agent_label_of)
        memory = RenderedFrom(inputs=self.inputs(tokens), tokens=tokens, namespaces=tuple(declared))
        crds = list(filter(None, both[len(rendered) :]))
        return Rendered([each for each in others if each not in declared], hooks, memory, crds)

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


def _by_name(rendered: Rendered) -> dict[str, Object]:
    return {f"{o['kind']}/{namespace_of(o)}/{name_of(o)}": plain(o) for o in rendered.objects}


def _agrees(stored: Any, one: Any, other: Any) -> bool:
    """Whether `stored` is like two renders wherever they are like each other."""
    if one == other:
        return bool(stored == one)
    if all(isinstance(each, dict) for each in (stored, one, other)):
        keys = one.keys() & other.keys()
        same_size = len(stored) == len(one)
        return same_size and all(_agrees(dig(stored, k), one[k], other[k]) for k in keys)
    if all(isinstance(each, list) for each in (stored, one, other)):
        return len(stored) == len(one) and all(map(_agrees, stored, one, other))
    return stored is not None

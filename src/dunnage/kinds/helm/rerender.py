"""Whether a chart is rendered again, and as an install or an upgrade.

A chart may render differently each time: it draws a password, or asks whether it is being
installed. So the record keeps a digest of all that went into a stored manifest, and while that
holds, the stored manifest is the truth.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from dunnage.cluster.client import Cluster
from dunnage.cluster.documents import Object
from dunnage.cluster.objects import dig, name_of, namespace_of, without_source
from dunnage.errors import DunnageError
from dunnage.kinds.helm.chart import ChartRecipe, Recipe
from dunnage.kinds.helm.releases import HelmRevision, History
from dunnage.kinds.helm.render import MEMORY, Rendered, RenderedFrom, Renderer, hide_secrets
from dunnage.protocol.steps import Run
from dunnage.state.records import digest_of

ATTEMPTED = "attemptedRendering"
"""The fact like `MEMORY` that is written before Helm runs, in case nothing is written after."""
_INSTALL = ("template",)
_REVISION = re.compile(rb"\.Revision\b")


def wanted(
    run: Run, cluster: Cluster, recipe: Recipe, renderer: Renderer, history: History
) -> Rendered:
    """The objects and hooks that the release should have."""
    if not isinstance(recipe, ChartRecipe):
        return renderer.render(())
    verb = _verb(cluster, history)
    if (kept := _remembered(run, renderer, history)) is None:
        return renderer.render(verb)
    hide_secrets(run, [*kept.objects, *kept.hooks])
    if not recipe.mentions("lookup", "Capabilities") or _counts_revisions(recipe):
        return kept

    def differing(verb: Sequence[str]) -> Rendered | None:
        """Render it, unless the cluster's answers leave it as it is, apart from chance."""
        fresh = renderer.render(verb)
        stored, first = _by_name(kept), _by_name(fresh)
        if verb == _INSTALL and recipe.mentions("IsInstall", "IsUpgrade"):
            # An install may create an object only if it finds none, and now finds its own.
            stored = {
                name: each
                for name, each in stored.items()
                if name in first or not cluster.resource(each["apiVersion"], each["kind"])
            }
        if first == stored:
            return None
        run.stop.sleep(1)  # for a template that reads the clock
        again = renderer.render(verb)
        return None if _agrees(stored, first, _by_name(again)) else fresh

    fresh = differing(verb)
    if fresh and verb != _INSTALL:  # the stored manifest may be the one of the install
        with suppress(DunnageError):  # a chart may refuse to be installed over itself
            fresh = fresh if differing(_INSTALL) else None
        run.stop.check()
    return fresh or kept


def attempted(memory: RenderedFrom, objects: Sequence[Object], hooks: Sequence[Object]) -> Object:
    """The fact `ATTEMPTED`, for what is about to be given to Helm."""
    digest = _digest_in_any_order([*objects, *hooks])
    return memory.model_copy(update={"manifest": digest}).model_dump(mode="json")


def deployed(memory: RenderedFrom, revision: HelmRevision) -> Object:
    """The fact `MEMORY`, for what Helm has stored."""
    digest = digest_of([revision.objects, revision.hooks])
    return memory.model_copy(update={"manifest": digest}).model_dump(mode="json")


def _remembered(run: Run, renderer: Renderer, history: History) -> Rendered | None:
    """What Helm has stored, if it was rendered from today's inputs."""
    stored = history.deployed if history.installed else history.last
    if stored is None:
        return None
    for fact in (MEMORY, ATTEMPTED):
        memory = RenderedFrom.model_validate(run.facts.get(fact, {}))
        if memory.inputs != renderer.inputs(memory.tokens):
            continue
        exact = digest_of([stored.objects, stored.hooks])
        if memory.manifest == exact or memory.manifest == _digest_in_any_order(
            [*stored.objects, *stored.hooks]
        ):
            return Rendered(stored.objects, stored.hooks, memory, renderer.crds())
    return None


def _verb(cluster: Cluster, history: History) -> tuple[str, ...]:
    """The Helm command whose dry run renders the chart."""
    last, current = history.last, history.current
    if not (last and current and history.installed):
        return _INSTALL
    kinds = {(each["apiVersion"], each["kind"]) for each in current.objects}
    # Helm will not upgrade from a pending revision or a removed API, even in a dry run.
    if last.pending or not all(cluster.resource(*each) for each in kinds):
        return ("template", "--is-upgrade")
    return ("upgrade", "--reset-values", "--output=json")


def _counts_revisions(recipe: ChartRecipe) -> bool:
    """Whether it may use `.Release.Revision`, which no later render can repeat."""
    sources = (d for path, d in recipe.files.items() if "/crds/" not in path and b"{{" in d)
    return any(map(_REVISION.search, (*sources, *(each.encode() for each in recipe.values))))


def _digest_in_any_order(objects: Sequence[Object]) -> str:
    return digest_of(sorted(digest_of(without_source(each)) for each in objects))


def _by_name(rendered: Rendered) -> dict[str, Object]:
    objects = rendered.objects
    return {f"{o['kind']}/{namespace_of(o)}/{name_of(o)}": without_source(o) for o in objects}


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

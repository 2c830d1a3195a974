"""What Helm's install or upgrade is sure to fail on, and no comparison shows."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import partial

from dunnage.cluster.api import ApiError
from dunnage.cluster.documents import Object
from dunnage.cluster.objects import dig, group_kind, hook_events, list_at, name_of
from dunnage.errors import Problem, raise_errors
from dunnage.kinds.helm.chart import Recipe
from dunnage.kinds.helm.crd_schemas import misfits
from dunnage.kinds.helm.dry_runs import refused_fields
from dunnage.kinds.helm.live import LiveObjects, unless_forbidden
from dunnage.kinds.helm.release_size import oversize
from dunnage.protocol.steps import Run

_MUTATING = ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration")


def check_release(
    run: Run,
    live: LiveObjects,
    recipe: Recipe,
    objects: Sequence[Object],
    hooks: Sequence[Object],
    *,
    operation: str,
    server_side: bool,
    redefined: Collection[tuple[str, str]],
) -> None:
    """Raise every refusal at once.

    `redefined` has the group and kind of each CRD that the deploy creates or changes.
    """
    events = {f"pre-{operation}", f"post-{operation}"}
    running = [e for e in hooks if events & set(hook_events(e))]
    unplaced = [each for each in objects if live.namespace(each) in live.absent_namespaces]
    untried = [
        each
        for each in (*unplaced, *running)
        if live.is_served(each) and group_kind(each) not in redefined
    ]
    users = [each for each in (*objects, *running) if group_kind(each) in redefined]
    problems = [
        oversize(recipe, objects, hooks),
        _terminating(live),
        *live.for_each(partial(_invalid, live, strict=server_side), untried),
        *_misfits(live, users, objects, strict=server_side),
    ]
    raise_errors(map(run.redactor.problem, filter(None, problems)))


def _terminating(live: LiveObjects) -> Problem | None:
    name = live.release.namespace
    found = unless_forbidden(partial(live.cluster.get, "v1", "Namespace", name), None)
    if not dig(found, "metadata", "deletionTimestamp"):
        return None
    remedy = f"Wait until it is gone. `kubectl describe namespace {name}` shows what holds it."
    return Problem(f"the namespace {name} is being deleted", "", remedy)


def _invalid(live: LiveObjects, obj: Object, *, strict: bool) -> Problem | None:
    """Dry-run an object's creation, in `default` if its own namespace does not exist yet.

    Only what validation says counts, which is the same in every namespace and at any time.
    """
    sent, namespace = live.placed(obj), live.namespace(obj)
    if namespace in live.absent_namespaces:
        sent["metadata"]["namespace"] = namespace = "default"
    resource = live.cluster.resource(obj["apiVersion"], obj["kind"])
    assert resource is not None
    query = {"dryRun": "All", "fieldValidation": strict and "Strict"}
    try:
        live.cluster.api.json(
            "POST", resource.path(namespace), query=query, body=sent, patient=False
        )
    except ApiError as error:
        is_malformed = error.status == 400 and "cannot be handled as" in str(error)
        # Someone holds that address or port now, and may have let it go by then.
        is_wrong = refused_fields(error) and "allocated" not in str(error)
        if is_malformed or is_wrong or error.status == 413:
            return Problem(f"the cluster refuses {live.address(obj)}", str(error), "Correct it.")
    return None


def _misfits(
    live: LiveObjects, users: Sequence[Object], objects: Sequence[Object], *, strict: bool
) -> Iterator[Problem]:
    if not users:
        return
    present = unless_forbidden(partial(live.cluster.list, *_MUTATING), None)
    mutated = {
        group
        for each in (*(present or ()), *(o for o in objects if o["kind"] == _MUTATING[1]))
        for webhook in list_at(each, "webhooks")
        for rule in list_at(webhook, "rules")
        for group in list_at(rule, "apiGroups")
    }
    for each in users:
        defaulted = present is None or bool(mutated & {"*", group_kind(each)[0]})
        crd = live.definition_of(each)
        if crd and (faults := misfits(each, crd, strict=strict, defaulted=defaulted)):
            summary = f"{live.address(each)} does not fit the CRD {name_of(crd)}"
            yield Problem(summary, "\n".join(faults), "Correct it.")

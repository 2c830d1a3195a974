"""Applying the `patches` of a chart or a manifest to its objects, with `kubectl kustomize`."""

from __future__ import annotations

import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.cluster.documents import Object, dump_documents, load_documents, load_objects, unshared
from dunnage.cluster.objects import (
    SOURCE,
    annotation,
    dig,
    group_kind,
    mapping_at,
    name_of,
    namespace_of,
)
from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.kinds.helm.settings import Chart, Manifest
from dunnage.process.capture import capture
from dunnage.process.environment import closed_environment
from dunnage.protocol.steps import Run
from dunnage.sources.builtin_tools import missing_helper
from dunnage.sources.http import shown

# kustomize keeps annotations with this prefix, even when a patch replaces all the others.
_MARK = "internal.config.kubernetes.io/dunnage-"
_INDEX = f"{_MARK}index"
_OPERATIONS = ("add", "remove", "replace", "move", "copy", "test")


@dataclass(frozen=True)
class LoadedPatch:
    """One document of a patch, with the target that it applies to."""

    source: str
    """What messages call it."""
    body: Any
    target: dict[str, str]
    options: dict[str, bool]

    @property
    def deletes(self) -> bool:
        return bool(dig(self.body, "$patch") == "delete")


def patch_name(entry: Chart | Manifest, index: int) -> str:
    """What messages call one of the entry's patches."""
    path = entry.patches[index].path
    if not path:
        return f"patch {index + 1} of {entry.name}"
    return f"the patch {shown(path) if '://' in path else path}"


def load_patch(entry: Chart | Manifest, index: int, text: str) -> list[LoadedPatch]:
    """Parse a patch's text, and refuse one that is in neither of kustomize's forms."""
    patch, source = entry.patches[index], patch_name(entry, index)
    documents = load_documents(text, source)
    if not any(documents):
        raise DunnageError(f"{source} is empty", remedy="Restore its content, or remove it.")
    target = patch.target.model_dump(exclude_defaults=True) if patch.target else None
    for each in documents:
        if isinstance(each, list):
            _check_operations(each, source, has_target=target is not None)
        elif not (dig(each, "kind") and name_of(each)):
            raise DunnageError(
                f"{source} is neither a strategic merge patch nor a JSON 6902 patch",
                remedy="Write an object with a kind and a metadata.name, or a list of operations.",
            )
    options = patch.options.model_dump(exclude_defaults=True)
    return [
        LoadedPatch(source, each, _named_by(each) if target is None else target, options)
        for each in documents
    ]


def _check_operations(operations: list[Any], source: str, *, has_target: bool) -> None:
    if not has_target:
        raise DunnageError(
            f"{source} is a JSON 6902 patch, and has no 'target'",
            remedy="Add one, such as `target: {kind: Deployment, name: web}`.",
        )
    for number, each in enumerate(operations, 1):
        op, path = dig(each, "op"), dig(each, "path")
        needed = {"remove": "path", "move": "from", "copy": "from"}.get(str(op), "value")
        is_pointer = isinstance(path, str) and path[:1] in ("", "/")
        if not (op in _OPERATIONS and is_pointer and needed in each):
            raise DunnageError(
                f"operation {number} of {source} is not a JSON 6902 operation",
                detail=f"The operations are {', '.join(_OPERATIONS)}.",
                remedy="Give it an 'op', a 'path' such as /spec/replicas, and a 'value' or 'from'.",
            )


def _named_by(body: Object) -> dict[str, str]:
    """The target of a strategic merge patch that has none: the object that it names."""
    group, _, version = str(body.get("apiVersion") or "").rpartition("/")
    names = {"group": group, "version": version, "kind": str(body["kind"])}
    names |= {"name": name_of(body), "namespace": namespace_of(body)}
    return {key: re.escape(value).replace("\\-", "-") for key, value in names.items() if value}


def patched(
    run: Run,
    objects: Sequence[Object],
    patches: Sequence[LoadedPatch],
    namespace: str,
    *,
    must_match: bool = True,
) -> list[Object | None]:
    """Return each object with the patches applied, or None in place of one that they delete.

    An object that names no namespace is matched as if it were in `namespace`. kustomize would
    skip a patch that matches nothing, and with `must_match` that is an error.
    """
    results: list[Object | None] = list(objects)
    if not (patches and objects):
        return results
    unmatched = dict(enumerate(patches))
    for batch in _batches([_marked(each, index, namespace) for index, each in enumerate(objects)]):
        for built in _build(run, batch, patches):
            notes = built["metadata"]["annotations"]
            marks = {key: notes.pop(key) for key in list(notes) if key.startswith(_MARK)}
            index = int(marks.pop(_INDEX))
            matched = [int(key.removeprefix(_MARK)) for key in marks]
            for number in matched:
                unmatched.pop(number, None)
            is_deleted = any(patches[number].deletes for number in matched)
            results[index] = None if is_deleted else _unmarked(built, objects[index], namespace)
    raise_errors(_matches_nothing(each, objects) for each in unmatched.values() if must_match)
    return results


def _marked(obj: Object, index: int, namespace: str) -> Object:
    """A copy that kustomize accepts, and that can be recognised in its output."""
    copy: Object = unshared(obj)
    copy["metadata"]["name"] = name_of(obj) or str(dig(obj, "metadata", "generateName"))
    copy["metadata"]["namespace"] = namespace_of(obj) or namespace
    mapping_at(copy, "metadata", "annotations")[_INDEX] = str(index)
    return copy


def _unmarked(built: Object, original: Object, namespace: str) -> Object:
    metadata = built["metadata"]
    if not name_of(original):
        del metadata["name"]
    if not namespace_of(original) and namespace_of(built) == namespace:
        del metadata["namespace"]
    if source := annotation(original, SOURCE):
        metadata["annotations"][SOURCE] = source
    if not metadata["annotations"]:
        del metadata["annotations"]
    return built


def _batches(objects: Sequence[Object]) -> list[list[Object]]:
    """Separate namesakes, such as a hook and an object, which kustomize refuses in one build."""
    seen: Counter[tuple[object, ...]] = Counter()
    batches: dict[int, list[Object]] = {}
    for each in objects:
        identity = (group_kind(each), name_of(each), namespace_of(each))
        batches.setdefault(seen[identity], []).append(each)
        seen[identity] += 1
    return list(batches.values())


def _build(run: Run, objects: Sequence[Object], patches: Sequence[LoadedPatch]) -> list[Object]:
    if (kubectl := run.tools().get("kubectl")) is None:
        raise missing_helper("kubectl")
    env = closed_environment(run.ambient, ())
    with tempfile.TemporaryDirectory(dir=run.step.places.tmpdir, prefix="dunnage-patch-") as name:

        def write(file: str, documents: Sequence[Any]) -> None:
            disk.write_private(Path(name, file), dump_documents(documents).encode(), durable=False)

        write("objects.yaml", objects)
        # After a failure, it drops patches from the end until it has found the one that fails.
        failure = None
        for count in range(len(patches), -1, -1):
            write("kustomization.yaml", [_kustomization(patches[:count])])
            done = capture([kubectl, "kustomize", name], env=env)
            run.stop.check()
            if not done.code:
                break
            culprit = patches[count - 1].source if count else "the patches"
            failure = DunnageError(
                f"cannot apply {culprit}",
                detail=done.stderr.strip().removeprefix("error: ").partition("\ngoroutine ")[0],
                remedy="Correct the patch, or narrow its 'target'.",
            )
    if failure:
        raise failure
    return load_objects(done.stdout.decode(), "what kustomize built")


def _kustomization(patches: Sequence[LoadedPatch]) -> Object:
    """Before each patch comes one that marks what it matches. For a deletion, only that one."""
    entries = []
    for number, each in enumerate(patches):
        key = f"{_MARK}{number}".replace("/", "~1")
        mark = [{"op": "add", "path": f"/metadata/annotations/{key}", "value": "matched"}]
        for body in [mark] if each.deletes else [mark, each.body]:
            text = dump_documents([body])
            entries.append({"patch": text, "target": each.target, "options": each.options})
    return {"resources": ["objects.yaml"], "patches": entries}


def _matches_nothing(patch: LoadedPatch, objects: Sequence[Object]) -> Problem:
    target = ", ".join(f"{key}: {value}" for key, value in patch.target.items())
    alike = [each for each in objects if each["kind"] == patch.target.get("kind")]
    known = sorted({f"{o['kind']}/{name_of(o)}" for o in alike} or {o["kind"] for o in objects})
    return Problem(
        f"{patch.source} matches no object",
        f"It looks for {{{target}}}, and there are: {', '.join(known[:20])}.",
        "Correct its target, or remove the patch.",
    )

"""The images that a release of a bundled chart runs, found by rendering it with no cluster."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from dunnage import disk
from dunnage.cluster.documents import load_documents, load_objects
from dunnage.errors import DunnageError, Problem
from dunnage.events import Warned
from dunnage.kinds.helm.chart_sources import building_helper, run_or_explain
from dunnage.kinds.helm.find_images import annotated_images, images_in, is_reference
from dunnage.kinds.terraform.pack.downloads.needs import ChartNeed, ReleaseValues
from dunnage.kinds.terraform.pack.shell.text import UNKNOWN_PART, is_known
from dunnage.process.environment import closed_environment
from dunnage.process.redaction import Redactor
from dunnage.protocol.pack import PackContext
from dunnage.secret_names import is_secret_name

_STAND_IN = "unknown-until-deploy"


def release_images(
    need: ChartNeed,
    archive: Path,
    files: Mapping[str, bytes],
    secrets: Collection[str],
    context: PackContext,
    kube_version: str | None,
) -> tuple[str, ...]:
    """What cannot be found is warned of. It stops no build, as the deploy has the true values."""
    release, redactor = need.release or ReleaseValues("", ""), Redactor(secrets)
    documents = []
    for text in (UNKNOWN_PART.sub(_STAND_IN, each) for each in release.documents):
        with suppress(DunnageError):  # a gap may stand for whole lines
            loaded = load_documents(text, "the values")
            if all(isinstance(each, dict) for each in loaded):
                redactor.add_named(loaded)
                documents.append(text)
    try:
        rendered = _render(release, documents, archive, redactor, context, kube_version)
        objects = load_objects(rendered, f"what the chart {need.name} renders")
        named = [*images_in(objects), *annotated_images(files, documents)]
    except DunnageError as error:
        _warn(need, "its images", redactor.problem(error.problems[0]).detail or str(error), context)
        return ()
    found = {each for each in named if isinstance(each, str) and not redactor.reveals(each)}
    for image in sorted(each for each in found if _STAND_IN in each):
        _warn(need, f"the image {image.replace(_STAND_IN, '*')}", "", context)
    return tuple(sorted(each for each in found if _STAND_IN not in each and is_reference(each)))


def _render(
    release: ReleaseValues,
    documents: list[str],
    archive: Path,
    redactor: Redactor,
    context: PackContext,
    kube_version: str | None,
) -> str:
    folder = Path(tempfile.mkdtemp(dir=context.scratch))
    name, namespace = (
        each if each and is_known(each) else "release" for each in (release.name, release.namespace)
    )
    command: list[str | Path] = [building_helper("helm", context), "template"]
    command += [f"--namespace={namespace}", "--skip-schema-validation"]
    command += [f"--kube-version={kube_version}"] if kube_version else []
    for number, text in enumerate(documents):
        disk.write_private(folder / f"{number}.yaml", text.encode(), durable=False)
        command.append(f"--values={folder / f'{number}.yaml'}")
    for flag, key, value in (each for each in release.flags if each[1] and is_known(each[1])):
        # Anyone on this machine can read a command's arguments.
        is_secret = is_secret_name(key.rpartition(".")[2]) or redactor.reveals(value)
        is_secret &= value not in ("true", "false")
        command.append(
            f"{flag}={key}={_STAND_IN if is_secret else UNKNOWN_PART.sub(_STAND_IN, value)}"
        )
    env = closed_environment(os.environ, ())
    env |= {f"HELM_{each}_HOME": str(folder) for each in ("CACHE", "CONFIG", "DATA")}
    return disk.decode(run_or_explain([*command, "--", name, archive], env, "Helm fails", ""))


def _warn(need: ChartNeed, what: str, detail: str, context: PackContext) -> None:
    problem = Problem(
        f"{need.owner} installs the chart {need.name}, and `create` cannot work out {what}",
        detail,
        "List what it runs under `images`, unless the cluster can pull that.",
        need.location,
        "warning",
    )
    context.fetcher.emit(Warned(problem=problem))

"""Bringing a component's images into the content store."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

from dunnage import host
from dunnage.archive.manifest import Packed
from dunnage.definition.image_names import ImageName, parse_image
from dunnage.errors import DunnageError, Location, Problem, blaming, raise_errors
from dunnage.kinds.images.settings import ImageArchive
from dunnage.oci.artifacts import explained
from dunnage.oci.docker_archive import SavedImages
from dunnage.oci.manifests import Descriptor, OciManifest, PackedImages, for_platform, walk
from dunnage.oci.transfers import together
from dunnage.protocol.pack import PackContext
from dunnage.protocol.pinning import find_pinned
from dunnage.sources.bundles import warn

_IMAGE_CONFIGS = (
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.docker.container.image.v1+json",
)


class _ImageSource(Protocol):
    def read(self, descriptor: Descriptor) -> OciManifest: ...

    def fetch(self, blobs: Iterable[Descriptor], label: str) -> None: ...


_Job = tuple[ImageName, Location, Callable[[ImageName], tuple[_ImageSource, OciManifest]]]


def pack_pulled(names: Sequence[str], context: PackContext) -> Packed:
    pull = partial(find_pinned, context.fetcher, context.fetching)
    jobs: list[_Job] = [
        (parse_image(name), context.locate("images", index), pull)
        for index, name in enumerate(names)
    ]
    return _pack(jobs, context, "pull")


def pack_archived(archives: Sequence[ImageArchive], context: PackContext) -> Packed:
    def take(saved: SavedImages, name: ImageName) -> tuple[_ImageSource, OciManifest]:
        return saved, saved.top(name)

    jobs: list[_Job] = []
    for index, archive in enumerate(archives):
        locate = partial(context.locate, "imageArchives", index)
        with blaming(locate("path")):
            saved = _open(context.definition.folder / host.typed_path(archive.path), context)
        for number, name in enumerate(archive.images):
            jobs.append((parse_image(name), locate("images", number), partial(take, saved)))
    return _pack(jobs, context, "pack")


def _open(path: Path, context: PackContext) -> SavedImages:
    if not path.is_file():
        raise DunnageError(
            f"there is no file {path}",
            remedy="Make it with `docker save -o`. The path is relative to the definition.",
        )
    key = ("saved images", path.resolve())
    return context.fetcher.once(key, partial(SavedImages, path, context.fetcher))


def _pack(jobs: Sequence[_Job], context: PackContext, verb: str) -> Packed:
    """Every name is looked up before any layer is fetched, and all bad ones are reported."""
    platform = ("linux", context.architecture)
    problems: dict[int, tuple[Problem, ...]] = {}
    found: dict[int, tuple[_ImageSource, list[OciManifest]]] = {}

    def attempt(work: Callable[[int], None], index: int) -> None:
        name, place, _ = jobs[index]
        try:
            with explained(f"cannot {verb} {name}"):
                work(index)
        except DunnageError as error:
            problems[index] = error.about(location=place).problems

    def look_up(index: int) -> None:
        name, _, find = jobs[index]
        source, top = find(name)
        if not name.digest:
            top = for_platform(top, platform, source.read)
        claim(name, top.descriptor, context)
        found[index] = source, list(walk(top, source.read))

    def fetch(index: int) -> None:
        (name, place, _), (source, manifests) = jobs[index], found[index]
        source.fetch([blob for each in manifests for blob in each.blobs()], str(name))
        _check_architecture(name, manifests[-1], place, context)

    for work in (look_up, fetch):
        together(partial(attempt, work), range(len(jobs)))
        raise_errors(problem for index in sorted(problems) for problem in problems[index])
    images = {str(job[0]): found[index][1][-1].descriptor for index, job in enumerate(jobs)}
    return Packed(data=PackedImages(images=images).model_dump(mode="json"))


def claim(name: ImageName, top: Descriptor, context: PackContext) -> None:
    """Refuse a second image of this name, since a package's layout has room for only one."""
    definition = context.definition
    key = ("image", definition.folder, definition.package.metadata.name, name)
    digest, component = context.fetcher.once(key, lambda: (top.digest, context.component.name))
    if digest != top.digest:
        raise DunnageError(
            f"the component '{component}' has another image of that name",
            remedy="Take it from one place, or give one of them another tag.",
        )


def _check_architecture(
    name: ImageName, top: OciManifest, place: Location, context: PackContext
) -> None:
    if top.is_index or top.document["config"].get("mediaType") not in _IMAGE_CONFIGS:
        return
    try:
        config = context.fetcher.content.path(top.blobs()[0].hex).read_bytes()
        built_for = json.loads(config)["architecture"]
    except (ValueError, KeyError, TypeError):
        return
    if built_for and built_for not in (context.architecture, "unknown"):
        summary = f"{name} is built for {built_for}, and the package is for {context.architecture}"
        remedy = "Use a build for the cluster's architecture, or pass --architecture."
        warn(Problem(summary, remedy=remedy, location=place, severity="warning"), context.fetcher)

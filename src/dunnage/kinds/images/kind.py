"""Images from registries and from archives. Once packed, they are all alike."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.manifest import Packed
from dunnage.archive.sbom_items import Ingredient
from dunnage.definition.image_names import parse_image
from dunnage.definition.models import Text
from dunnage.errors import DunnageError, Location, Problem
from dunnage.kinds.images.settings import ImageArchive
from dunnage.oci.layout import add_to_layout, find_in_layout
from dunnage.oci.manifests import PackedImages
from dunnage.protocol.capabilities import PlansFix, SharesEntries
from dunnage.protocol.kind import ExpandContext, Kind, Part, Stage
from dunnage.protocol.pack import LintContext, Linted, PackContext
from dunnage.protocol.sbom import Inventory
from dunnage.protocol.steps import Applied, Observed, Planned, Run


class _ImageKind(Kind, PlansFix, SharesEntries):
    zarf_knows = True
    templated = True
    observes = True
    packs_last = True
    part: ClassVar[str]

    @abstractmethod
    def names(self, settings: Any) -> Sequence[str]: ...

    def add_shared_entries(
        self, packed: Sequence[Packed], entries: dict[str, Blob], content: ContentStore
    ) -> None:
        for each in packed:
            add_to_layout(PackedImages.model_validate(each.data), entries, content)

    def ingredients(self, settings: Any, inventory: Inventory) -> Sequence[Ingredient]:
        from dunnage.kinds.images.sbom import image_ingredients

        return list(image_ingredients(self.names(settings), inventory))

    def expand(self, settings: Any, context: ExpandContext) -> Sequence[Part]:
        if context.connected or not (names := self.names(settings)):
            return []
        images, entries = find_in_layout(map(parse_image, names), context.contents)
        part = Part(
            images.model_dump(mode="json"),
            Packed(),
            Stage.IMAGES,
            name=self.part,
            entries=entries,
            variables=frozenset(),
            needs_cluster=True,
            needs_init=True,
            fleeting=True,
        )
        return [part]

    def plan(self, run: Run) -> Planned:
        from dunnage.kinds.images.plan import plan_images

        return plan_images(run)

    def apply(self, run: Run) -> Applied:
        from dunnage.kinds.images.apply import push_images

        return push_images(run)

    def observe(self, run: Run) -> Observed:
        from dunnage.kinds.images.drift import observe_images

        return observe_images(run)

    def plan_fix(self, run: Run) -> Planned:
        from dunnage.kinds.images.drift import plan_fix

        return plan_fix(run)

    def destroy(self, run: Run) -> Applied:
        """Leave the images in the registry, where other packages may use them."""
        return Applied(outputs={}, resources=())


class ImagesKind(_ImageKind):
    """Images to bundle, and to push to the cluster's registry."""

    key = "images"
    settings = tuple[Text, ...]
    part = "images"

    def names(self, settings: tuple[str, ...]) -> Sequence[str]:
        return settings

    def lint(self, settings: tuple[str, ...], context: LintContext) -> Linted:
        problems = (
            problem
            for index, name in enumerate(settings)
            for problem in _check_name(name, context.locate(self.key, index))
        )
        return Linted(tuple(problems))

    def pack(self, settings: tuple[str, ...], context: PackContext) -> Packed:
        from dunnage.kinds.images.pack import pack_pulled

        return pack_pulled(settings, context)


class ImageArchivesKind(_ImageKind):
    """Like `images`, taken from tar files."""

    key = "imageArchives"
    settings = tuple[ImageArchive, ...]
    part = "image-archives"

    def names(self, settings: tuple[ImageArchive, ...]) -> Sequence[str]:
        return [name for archive in settings for name in archive.images]

    def lint(self, settings: tuple[ImageArchive, ...], context: LintContext) -> Linted:
        """Any component's action may yet make the file, so its absence is found when packing."""
        problems = (
            problem
            for index, archive in enumerate(settings)
            for number, name in enumerate(archive.images)
            for problem in _check_name(name, context.locate(self.key, index, "images", number))
        )
        return Linted(tuple(problems))

    def pack(self, settings: tuple[ImageArchive, ...], context: PackContext) -> Packed:
        from dunnage.kinds.images.pack import pack_archived

        return pack_archived(settings, context)


def _check_name(name: str, place: Location) -> Iterator[Problem]:
    try:
        parse_image(name)
    except DunnageError as error:
        yield from error.about(location=place).problems

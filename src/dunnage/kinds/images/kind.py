"""Images from registries and from archives. Once packed, they are all alike."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.manifest import Packed
from dunnage.archive.sbom_items import Ingredient
from dunnage.definition.document import KeyPath
from dunnage.definition.image_names import parse_image
from dunnage.definition.models import Text
from dunnage.errors import DunnageError, Problem
from dunnage.kinds.images.settings import ImageArchive
from dunnage.kinds.shared.base import KeptOnRemoval
from dunnage.oci.layout import add_to_layout, find_in_layout
from dunnage.oci.manifests import PackedImages
from dunnage.protocol.capabilities import PlansFix, SharesEntries
from dunnage.protocol.kind import ExpandContext, Part, Stage
from dunnage.protocol.offline import Mirrors, Servers
from dunnage.protocol.pack import Inventory, LintContext, Linted, PackContext
from dunnage.protocol.steps import Applied, Observed, Planned, Run


class _ImageKind(KeptOnRemoval, Mirrors, PlansFix, SharesEntries):
    observes = True
    packs_last = True
    part: ClassVar[str]

    @abstractmethod
    def located(self, settings: Any) -> Iterable[tuple[KeyPath, str]]:
        """Each image's path in the block, and its name."""

    def names(self, settings: Any) -> list[str]:
        return [name for _, name in self.located(settings)]

    def lint(self, settings: Any, context: LintContext) -> Linted:
        """Check the names. An action may yet create an archive, so packing checks for that."""
        problems: list[Problem] = []
        for path, name in self.located(settings):
            try:
                parse_image(name)
            except DunnageError as error:
                problems += error.about(location=context.locate(self.key, *path)).problems
        return Linted(tuple(problems))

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
        from dunnage.kinds.images.release_images import PartImages, used_by_releases

        images, entries = find_in_layout(map(parse_image, names), context.contents)
        of_releases = used_by_releases(context.manifest, images.images)
        part = Part(
            PartImages(images=images.images, of_releases=of_releases).model_dump(mode="json"),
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

    def mirror(self, run: Run, servers: Servers) -> Sequence[str]:
        from dunnage.kinds.images.apply import mirror_images

        return mirror_images(run, servers)

    def destroy(self, run: Run) -> Applied:
        from dunnage.kinds.images.apply import remove_registration

        return remove_registration(run)

    def observe(self, run: Run) -> Observed:
        from dunnage.kinds.images.drift import observe_images

        return observe_images(run)

    def plan_fix(self, run: Run) -> Planned:
        from dunnage.kinds.images.drift import plan_fix

        return plan_fix(run)


class ImagesKind(_ImageKind):
    """Images to bundle, and to push to the cluster's registry."""

    key = "images"
    settings = tuple[Text, ...]
    part = "images"

    def located(self, settings: tuple[str, ...]) -> Iterable[tuple[KeyPath, str]]:
        return (((index,), name) for index, name in enumerate(settings))

    def pack(self, settings: tuple[str, ...], context: PackContext) -> Packed:
        from dunnage.kinds.images.pack import pack_pulled

        return pack_pulled(settings, context)


class ImageArchivesKind(_ImageKind):
    """Like `images`, taken from tar files."""

    key = "imageArchives"
    settings = tuple[ImageArchive, ...]
    part = "image-archives"

    def located(self, settings: tuple[ImageArchive, ...]) -> Iterable[tuple[KeyPath, str]]:
        for index, archive in enumerate(settings):
            yield from (((index, "images", n), name) for n, name in enumerate(archive.images))

    def pack(self, settings: tuple[ImageArchive, ...], context: PackContext) -> Packed:
        from dunnage.kinds.images.pack import pack_archived

        return pack_archived(settings, context)

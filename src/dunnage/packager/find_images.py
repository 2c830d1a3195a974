"""`dunnage dev find-images`: lists the images that a definition uses, with no cluster."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Unpack

from dunnage.definition.definition import Definition
from dunnage.definition.document import dump_yaml
from dunnage.definition.edit import DefinitionFile
from dunnage.definition.image_names import ImageName, images_listed, parse_image
from dunnage.definition.locate import find_definition
from dunnage.errors import DunnageError, Problem, blaming
from dunnage.events import Emit, Note, Warned
from dunnage.frozen import Frozen
from dunnage.oci.lookup import Lookup
from dunnage.packager.offline import OfflinePackage, open_offline
from dunnage.packager.options import PackageOptions, StrPath, explaining_os_errors
from dunnage.packager.settings import FetchSettings
from dunnage.protocol.capabilities import FindsImages, FindsImagesInCode
from dunnage.protocol.offline import Renders


class ImageUser(Frozen):
    """An object that names an image."""

    component: str
    type: str
    """`chart` or `manifest`."""
    name: str
    resource: str


@explaining_os_errors()
def find_images(
    path: StrPath = ".",
    *,
    kube_version: str | None = None,
    skip_cosign: bool = False,
    update: bool = False,
    **options: Unpack[PackageOptions],
) -> dict[str, list[str]]:
    """Return the images by component, for those that use any. No action is run.

    With `update`, they replace the components' `images` in the definition's own file.
    """
    found: dict[str, set[str]] = {}
    with (
        open_offline(path, options) as package,
        Lookup(FetchSettings.of(options).registry) as lookup,
    ):
        listed = set(map(_parsed, images_listed(package.definition.document.data)))
        for component, sure, possible in _candidates(package, kube_version):
            images = found.setdefault(component, set())
            images |= sure
            images.update(e for e in possible - images if _parsed(e) in listed or lookup.has(e))
        for images in () if skip_cosign else found.values():
            images.update([artifact for each in images for artifact in lookup.cosign_tags(each)])
        result = {name: sorted(images) for name, images in found.items() if images}
        if update and package.definition.as_v1beta1:
            raise DunnageError(
                "--update cannot rewrite a file in zarf.dev/v1beta1",
                remedy="Leave it out, and add each image that is printed as `- name: IMAGE`.",
            )
        if update:
            file = find_definition(Path(path))
            _update(file, package.definition, result, lookup.answered, package.fetcher.emit)
    return result


@explaining_os_errors()
def users_of(
    image: str,
    path: StrPath = ".",
    *,
    kube_version: str | None = None,
    **options: Unpack[PackageOptions],
) -> list[ImageUser]:
    """Return the objects whose text holds `image`, or that name it by another of its spellings."""
    users, wanted = list[ImageUser](), _parsed(image)
    with open_offline(path, options) as package:
        for component, kind, block in package.blocks():
            if not isinstance(kind, Renders):
                continue
            with package.run(component, kind, block) as run:
                for each in kind.render(block, run, kube_version):
                    spellings = {image, *(name for name in each.images if _parsed(name) == wanted)}
                    about = {"component": component.name, "type": each.type, "name": each.name}
                    users += (
                        ImageUser(**about, resource=run.redactor.text(text))
                        for text in map(dump_yaml, each.objects)
                        if any(name in text for name in spellings)
                    )
    if not users:
        raise DunnageError(
            f"no chart or manifest names the image {image}",
            remedy="Run `dev find-images` without --why, to list those that they name.",
        )
    return users


def _candidates(
    package: OfflinePackage, kube_version: str | None
) -> Iterator[tuple[str, set[str], set[str]]]:
    """For each block: its component, its images, and the texts that may be images too."""
    for component, kind, block in package.blocks():
        if isinstance(kind, FindsImagesInCode):
            with blaming(package.definition.locate_in(component, kind.key)):
                found = kind.images_in_code(block, package.pack_context(component), kube_version)
            yield component.name, set(found), set()
        if not isinstance(kind, Renders | FindsImages):
            continue
        with package.run(component, kind, block) as run:
            if not isinstance(kind, Renders):
                yield component.name, set(kind.images_used(block, run, kube_version)), set()
                continue
            for each in kind.render(block, run, kube_version):
                lacking = {name for name in each.images if "###" in name or name.endswith(":")}
                for name in sorted(lacking):
                    summary = f"{each.name} uses the image {name}, which lacks a value"
                    remedy = "Give its variable with --deploy-set-variables."
                    run.emit(Warned(problem=Problem(summary, remedy=remedy, severity="warning")))
                possible = {name for name in each.possible_images if not run.redactor.reveals(name)}
                yield component.name, set(each.images - lacking), possible


def _update(
    path: Path, definition: Definition, found: dict[str, list[str]], asked: set[str], emit: Emit
) -> None:
    """Write the images to the file. `asked` are the registries that listed their signatures."""
    file, components = DefinitionFile(path), definition.document.data["components"]
    outside = [{key: each[key] for key in each.keys() - {"images"}} for each in components]
    in_archives = set(map(_parsed, images_listed({"components": outside})))
    for component in (each for each in components if each["name"] in found):
        name, resolved = component["name"], component.get("images") or []
        place = (*file.component(definition, name), "images")
        written = file.items(place)
        # An imported component's images come first, and templates are filled in by now.
        inherited, own = resolved[: len(resolved) - len(written)], resolved[-len(written) :]
        wanted = {_parsed(each): each for each in found[name]}
        repositories = {each.repository for each in wanted if each}
        wanted = {
            k: v for k, v in wanted.items() if k not in {*in_archives, *map(_parsed, inherited)}
        }
        items: list[str | None] = []
        for text, image in zip(written, map(_parsed, own), strict=False):
            is_signature = image and image.tag.startswith("sha256-")
            is_unchecked = image and image.host not in asked and image.repository in repositories
            if wanted.pop(image, None) or (is_signature and is_unchecked):
                items.append(text)
                continue
            listed = set(map(_parsed, own))
            newer = (k for k in wanted if k and image and k.repository == image.repository)
            successor = next((k for k in newer if k not in listed), None)
            items.append(wanted.pop(successor) if successor else None)
            emit(Note(node=name, text=f"{text} is not used, and is taken out of {path.name}"))
        file.set_items(place, [*items, *wanted.values()])
    file.save()


def _parsed(image: str) -> ImageName | None:
    with suppress(DunnageError):
        return parse_image(image)
    return None

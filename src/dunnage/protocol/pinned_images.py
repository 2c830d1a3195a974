"""Looking an image up in its registry, and holding its tag to `dunnage.lock`."""

from __future__ import annotations

from collections.abc import Mapping

from dunnage.definition.image_names import ImageName, parse_image
from dunnage.oci.artifacts import CachedRepository
from dunnage.oci.manifests import OciManifest
from dunnage.oci.options import RegistryOptions
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.lock import Pin


def find_pinned(
    fetcher: Fetcher, fetching: RegistryOptions, name: ImageName
) -> tuple[CachedRepository, OciManifest]:
    """Look a name up in its registry, and refuse a tag that has moved since it was locked."""
    lock = fetcher.lock
    origin = CachedRepository(overridden(name, fetching.registry_overrides), fetcher, fetching)
    top = origin.top()
    # The digest of the index, so that one lock file serves every architecture.
    pin = Pin(role="image", name=name.repository, version=name.tag, digest=top.descriptor.digest)
    if name.digest or not (locked := lock.digests_for(pin)):
        lock.add(pin)
    else:
        lock.enforce(pin, keep_with=f"To keep the earlier image, write {name}@{locked[0]}.")
    return origin, top


def overridden(name: ImageName, overrides: Mapping[str, str]) -> ImageName:
    """Apply `--registry-override` to a name. The longest prefix wins."""
    prefixes = [prefix for prefix in overrides if str(name).startswith(prefix)]
    if not prefixes:
        return name
    longest = max(prefixes, key=len)
    return parse_image(overrides[longest] + str(name).removeprefix(longest))

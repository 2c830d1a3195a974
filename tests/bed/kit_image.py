"""The kit image of this checkout, as `dunnage kit --image` writes it."""

import functools
import os
import tempfile
from pathlib import Path
from unittest import mock

from dunnage import disk
from dunnage.kit import build
from dunnage.kit.tarballs import KitTree, tar_of
from dunnage.sources.fetcher import Fetcher
from tests.bed.programs import CONFTEST, HELM, KIT, KUBECTL, ROOT, Programs

CACHE = ROOT / "kit-image"
"""As `DUNNAGE_CACHE`, it spares a command the building of the image."""
_KEPT = 8


@functools.cache
def kit_image():
    """An OCI archive. When only dunnage's source has changed, one small layer is built again."""
    Programs().require(*KIT, CONFTEST, HELM, KUBECTL)
    with (
        disk.locked(disk.private_folder(CACHE) / "lock"),
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.dict(os.environ, DUNNAGE_CONDA_CHANNEL=str(Programs.channel)),
    ):
        fetcher = Fetcher(cache=CACHE, scratch=Path(scratch))
        files = build.kit_image(fetcher)
        archive = CACHE / f"{files['index.json'].digest[:16]}.tar"
        if not archive.exists():
            for old in sorted(CACHE.glob("*.tar"), key=os.path.getmtime)[:-_KEPT]:
                old.unlink()
            with disk.replacing(archive, mode=0o644) as stream:
                stream.writelines(tar_of(KitTree(files), fetcher.content))
        return archive

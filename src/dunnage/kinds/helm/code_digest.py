"""A digest of the files of one chart or manifest, so that `--changed` can tell them apart."""

from __future__ import annotations

import hashlib

from dunnage.archive.component_tar import ComponentTar
from dunnage.kinds.helm.settings import Chart, Manifest
from dunnage.state.records import digest_of


def digest_of_files(entry: Chart | Manifest, tar: ComponentTar) -> str:
    if isinstance(entry, Chart):
        names = [entry.archive_entry, *map(entry.values_entry, range(len(entry.all_values_files)))]
    else:
        names = [name for name, _, _ in entry.packed_files()]
    names += map(entry.patch_entry, range(len(entry.patches)))
    files = [tar.folder() / name for name in names]
    if not all(each.is_file() for each in files):
        return ""  # its plan says which is missing
    return digest_of([hashlib.sha256(each.read_bytes()).hexdigest() for each in files])

"""What users write, and what a node is applied with."""

from __future__ import annotations

from pydantic import Field

from dunnage.definition.models import Settings, Text
from dunnage.frozen import Frozen
from dunnage.sources.oci.manifests import Descriptor


class ImageArchive(Settings):
    path: Text
    """A tar file from `docker save`, or an OCI archive."""
    images: tuple[Text, ...] = Field(min_length=1)
    """The names to take from it."""


class PackedImages(Frozen):
    images: dict[str, Descriptor]
    """By full name."""

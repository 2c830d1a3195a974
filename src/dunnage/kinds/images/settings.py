"""What users write, and what a node is applied with."""

from __future__ import annotations

from pydantic import Field

from dunnage.definition.models import Settings, Text
from dunnage.frozen import Frozen
from dunnage.sources.oci.manifests import Descriptor


class ImageArchive(Settings):
    path: Text
    images: tuple[Text, ...] = Field(min_length=1)


class PackedImages(Frozen):
    images: dict[str, Descriptor]
    """By full name."""

"""One entry of a component's `imageArchives`."""

from __future__ import annotations

from pydantic import Field

from dunnage.definition.models import Settings, Text


class ImageArchive(Settings):
    path: Text
    """A tar file from `docker save`, or an OCI archive. It may be compressed, and an `onCreate`
    action may create it."""
    images: tuple[Text, ...] = Field(min_length=1)
    """The names to take from it. An image that the archive labels with only a tag matches any name
    with that tag."""

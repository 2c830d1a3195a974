"""Notes that tell a deployment which other deployments use its outputs."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextlib import suppress

from dunnage import formats
from dunnage.frozen import Frozen
from dunnage.state.stores.base import Store, overwrite, read_stored, write_checked

NOTED_WITH = "uses.json"
_USED_BY = "used-by."


class OutputUse(Frozen):
    component: str
    """The consumer's component."""
    slot: str
    """The slot of the producer's node."""
    reference: str


class ConsumerNote(Frozen):
    """The outputs that a consumer uses. It writes this beside the producer's record."""

    format: int = formats.RECORD
    deployment: str
    store: str
    uses: tuple[OutputUse, ...]


class ProducerList(Frozen):
    """The producers that hold a consumer's notes, so that it can delete them."""

    format: int = formats.RECORD
    id: str
    producers: tuple[str, ...] = ()


def read_noted(store: Store, consumer: str) -> ProducerList:
    with suppress(ValueError):
        if noted := read_stored(store, f"deployments/{consumer}/{NOTED_WITH}", ProducerList):
            return noted
    return ProducerList(id=uuid.uuid4().hex)


def write_noted(store: Store, consumer: str, noted: ProducerList) -> None:
    data = noted.model_dump_json().encode() if noted.producers else None
    overwrite(store, f"deployments/{consumer}/{NOTED_WITH}", data)


def read_note(store: Store, producer: str, consumer_id: str) -> ConsumerNote | None:
    try:
        return read_stored(store, _key(producer, consumer_id), ConsumerNote)
    except ValueError:
        return None  # the consumer's next deploy writes it afresh


def write_note(store: Store, producer: str, consumer_id: str, note: ConsumerNote) -> None:
    data = note.model_dump_json().encode() if note.uses else None
    overwrite(store, _key(producer, consumer_id), data)


def notes_on(store: Store, producer: str) -> Iterator[ConsumerNote]:
    for item in store.children(f"deployments/{producer}"):
        consumer_id = item.removeprefix(_USED_BY)
        if item != consumer_id and (note := read_note(store, producer, consumer_id)):
            yield note


def is_about_uses(item: str) -> bool:
    return item == NOTED_WITH or item.startswith(_USED_BY)


def copy_uses(old: Store | None, new: Store, name: str) -> None:
    """Make `new` hold exactly the notes that `old` has."""
    top = f"deployments/{name}"
    for item in filter(is_about_uses, {*new.children(top), *(old.children(top) if old else ())}):
        stored = old.get(f"{top}/{item}") if old else None
        write_checked(new, f"{top}/{item}", stored.data if stored else None)


def _key(producer: str, consumer_id: str) -> str:
    return f"deployments/{producer}/{_USED_BY}{consumer_id}"

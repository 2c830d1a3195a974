"""Probes how an S3 server treats conditional requests, on which the store's safety rests."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from dunnage.state.stores.retry import Raced
from dunnage.state.stores.s3_client import Bucket, NoSuchKey, Unsupported

Spelling = Callable[[str], str]
"""Turns an ETag, as the server sent it, into the value of an If-Match header."""

_NO_SUCH_TAG = f'"{"0" * 32}"'


def _bare(tag: str) -> str:
    """Ceph compares a write's If-Match with the ETag's digits, so a quoted one never matches."""
    return tag.strip('"')


_SPELLINGS: tuple[Spelling, ...] = (str, _bare)


@dataclass(frozen=True)
class Conditions:
    """The spelling of If-Match that the server both accepts and enforces, for each request."""

    put: Spelling
    delete: Spelling | None
    """None if objects cannot be deleted safely."""


def probe(bucket: Bucket, key: str) -> Conditions | str:
    """Try each condition on a scratch object. Return what works, or else the server's fault."""
    scratch = _Scratch(bucket, key)
    try:
        scratch.put(IfNoneMatch="*")  # which is refused if the request was sent twice
    except Unsupported:
        return "It does not implement If-None-Match."
    try:
        return scratch.conditions()
    except Unsupported:
        return "It does not implement If-Match."
    finally:
        scratch.delete()


@dataclass(frozen=True)
class _Scratch:
    """The probe's object. `put` and `delete` return whether the server accepted them."""

    bucket: Bucket
    key: str

    def conditions(self) -> Conditions | str:
        if self.put(IfNoneMatch="*"):
            return "It overwrote an object in spite of If-None-Match."
        put = next((each for each in _SPELLINGS if self.put(IfMatch=each(self._tag()))), None)
        if put is None:
            return "It refused a write whose If-Match was right, with and without quotes."
        if self.put(IfMatch=put(_NO_SUCH_TAG)):
            return "It overwrote an object in spite of a wrong If-Match."
        return Conditions(put, self._delete_spelling(put))

    def put(self, **condition: str) -> bool:
        with suppress(Raced, NoSuchKey):
            self.bucket.put(self.key, b"probe", **condition)
            return True
        return False

    def delete(self, **condition: str) -> bool:
        with suppress(Raced):
            with suppress(NoSuchKey):  # it was sent twice
                self.bucket.call("delete_object", Key=self.key, **condition)
            return True
        return False

    def _delete_spelling(self, put: Spelling) -> Spelling | None:
        tag = self._tag()
        with suppress(Unsupported):
            for each in _SPELLINGS:
                if self.delete(IfMatch=each(_NO_SUCH_TAG)):
                    return None
                if self.delete(IfMatch=each(tag)):
                    # Where any If-Match holds for a missing object, a late write would undo this.
                    return None if self.put(IfMatch=put(tag)) else each
        return None

    def _tag(self) -> str:
        return str(self.bucket.call("head_object", Key=self.key)["ETag"])

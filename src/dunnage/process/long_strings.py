"""Finding any of many long strings in a text, in time that is linear in both.

A regular expression of them would take seconds to compile. Here the text is sampled instead: an
occurrence is long enough to hold one whole sample, so only the places near a known one are tried.
"""

from __future__ import annotations

from collections.abc import Iterable

SHORTEST = 20
_SAMPLE = 10
_STRIDE = SHORTEST - _SAMPLE + 1


class LongStrings:
    def __init__(self) -> None:
        self._strings: set[str] = set()
        self._samples: set[str] = set()
        self._lengths: dict[str, list[int]] = {}
        """By a string's first `SHORTEST` characters, with the longest first."""

    def add(self, strings: Iterable[str]) -> None:
        """Each has at least `SHORTEST` characters."""
        for each in strings:
            self._strings.add(each)
            known = self._lengths.get(head := each[:SHORTEST], [])
            if len(each) not in known:
                self._lengths[head] = sorted([*known, len(each)], reverse=True)
            self._samples.update(head[start : start + _SAMPLE] for start in range(_STRIDE))

    def split(self, text: str) -> list[str]:
        """Return the pieces of `text` around the occurrences, each the longest at its place."""
        pieces, done = [], 0
        for sampled in range(0, len(text), _STRIDE) if self._samples else ():
            if sampled < done or text[sampled : sampled + _SAMPLE] not in self._samples:
                continue
            for start in range(max(done, sampled - _STRIDE + 1), sampled + 1):
                if length := self._length_at(text, start):
                    pieces.append(text[done:start])
                    done = start + length
                    break
        return [*pieces, text[done:]]

    def _length_at(self, text: str, start: int) -> int:
        lengths = self._lengths.get(text[start : start + SHORTEST], ())
        fitting = (each for each in lengths if start + each <= len(text))
        return next((each for each in fitting if text[start : start + each] in self._strings), 0)

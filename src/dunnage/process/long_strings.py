"""Finding any of many long strings in a text, in time that is linear in both.

A regular expression of them would take seconds to compile. Here the text is sampled instead: an
occurrence is long enough to hold one whole sample, so only the places near a known one are tried.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import chain

SHORTEST = 20
_SAMPLE = 10
_STRIDE = SHORTEST - _SAMPLE + 1


class LongStrings:
    def __init__(self) -> None:
        self._strings: set[str] = set()
        self._samples: set[str] = set()
        self._ends: set[tuple[int, str]] = set()
        """Each string's length and last `SHORTEST` characters."""
        self._lengths: dict[str, list[int]] = {}
        """By a string's first `SHORTEST` characters, with the longest first."""

    def add(self, strings: Iterable[str]) -> None:
        """Each has at least `SHORTEST` characters."""
        for each in strings:
            self._strings.add(each)
            self._ends.add((len(each), each[-SHORTEST:]))
            known = self._lengths.get(head := each[:SHORTEST], [])
            if len(each) not in known:
                self._lengths[head] = sorted([*known, len(each)], reverse=True)
            self._samples.update(head[start : start + _SAMPLE] for start in range(_STRIDE))

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the starts and ends of enough occurrences to cover them all, overlapping or not.

        Of those that start within covered text, the one that reaches furthest is compared first.
        So a string that repeats itself is not compared again at each of its characters.
        """
        waiting: list[tuple[int, int]] = []
        covered = 0
        for start, end in chain(self._candidates(text), [(len(text), len(text))]):
            while waiting and start >= covered:
                negated_end, first = heappop(waiting)
                if -negated_end > covered and text[first:-negated_end] in self._strings:
                    covered = -negated_end
                    yield first, covered
            heappush(waiting, (-end, start))

    def _candidates(self, text: str) -> Iterator[tuple[int, int]]:
        """The places that start and end as one of the strings does, from left to right."""
        for sampled in range(0, len(text), _STRIDE) if self._samples else ():
            if text[sampled : sampled + _SAMPLE] not in self._samples:
                continue
            for start in range(max(0, sampled - _STRIDE + 1), sampled + 1):
                for length in self._lengths.get(text[start : start + SHORTEST], ()):
                    end = start + length
                    if (length, text[end - SHORTEST : end]) in self._ends:
                        yield start, end

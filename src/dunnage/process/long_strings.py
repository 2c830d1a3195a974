"""Finding any of many long strings in a text, in time that is linear in both.

A regular expression of them would take seconds to compile. Here the text is sampled instead: an
occurrence is long enough to hold one whole sample, so only the places near a known one are tried.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from heapq import heappop, heappush
from itertools import chain

SHORTEST = 20
_SAMPLE = 10
_STRIDE = SHORTEST - _SAMPLE + 1


class LongStrings:
    def __init__(self) -> None:
        self._strings: set[str] = set()
        self._samples: dict[str, int] = {}
        """Each with the length of the longest string that has it."""
        self._ends: set[tuple[int, str]] = set()
        """Each string's length and last `SHORTEST` characters."""
        self._lengths: dict[str, list[int]] = {}
        """By a string's first `SHORTEST` characters, with the longest first."""

    def add(self, strings: Iterable[str]) -> None:
        """Each has at least `SHORTEST` characters."""
        for each in strings:
            self._strings.add(each)
            self._ends.add((size := len(each), each[-SHORTEST:]))
            known = self._lengths.get(head := each[:SHORTEST], [])
            if size not in known:
                self._lengths[head] = sorted([*known, size], reverse=True)
            for start in range(_STRIDE):
                if self._samples.setdefault(sample := head[start : start + _SAMPLE], size) < size:
                    self._samples[sample] = size

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the starts and ends of enough occurrences to cover them all, overlapping or not.

        Of those that start within covered text, the one that reaches furthest is compared first.
        So a string that repeats itself is not compared again at each of its characters.
        """
        waiting: list[tuple[int, int]] = []
        covered = 0
        candidates = self._candidates(text, lambda: covered)
        for start, end in chain(candidates, [(len(text), len(text))]):
            while waiting and start >= covered:
                negated_end, first = heappop(waiting)
                if -negated_end > covered and text[first:-negated_end] in self._strings:
                    covered = -negated_end
                    yield first, covered
            heappush(waiting, (-end, start))

    def _candidates(self, text: str, covered: Callable[[], int]) -> Iterator[tuple[int, int]]:
        """The places that start and end as one of the strings does, from left to right."""
        for sampled in range(0, len(text), _STRIDE) if self._samples else ():
            longest = self._samples.get(text[sampled : sampled + _SAMPLE])
            if not longest or sampled + longest <= covered():
                continue
            for start in range(max(0, sampled - _STRIDE + 1), sampled + 1):
                for length in self._lengths.get(text[start : start + SHORTEST], ()):
                    end = start + length
                    if (length, text[end - SHORTEST : end]) in self._ends:
                        yield start, end

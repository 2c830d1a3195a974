"""Seeded damage to good input. It is far quicker per example than drawing from a strategy."""

import random
import re

from tests.properties.seeded import FACTOR, SEED

_ANYWHERE = [*"\0\x1b\t\n\r \"'\\/.,:=-#$%*@[]{}()é²٣\u2028\ufeff\udc80😀", "9" * 5000, "1e999"]
_NUMBERS = [b"\0", b"\xff", b"\x80", b"\xff" * 4, b"\xff\xff\xff\x7f", b"7" * 11, b"-1", b"../"]


def texts(samples, count):
    """Words of the samples are dropped, swapped and repeated, some of them thousands of times."""
    chance = random.Random(SEED)
    cut = [re.findall(r"\w+|\s+|.", each, re.DOTALL) for each in samples]
    words = sorted({word for each in cut for word in each})
    for _ in range(count * FACTOR):
        pieces = list(chance.choice(cut))
        for _ in range(chance.choice([1, 1, 2, 4])):
            start = chance.randrange(len(pieces) + 1)
            span = slice(start, start + chance.choice([0, 1, 1, 2, 3]))
            other = chance.choice(cut)
            pieces[span] = chance.choices(
                [
                    [],
                    [chance.choice(words)],
                    [chance.choice(_ANYWHERE)],
                    other[chance.randrange(len(other)) :][:5],
                    ["".join(pieces[span])[:12] * 1200],
                ],
                weights=[10, 15, 10, 10, 1],
            )[0]
        yield "".join(pieces)


def binaries(samples, count, mend=bytes):
    """`mend` puts checksums right, so that the damage reaches what lies behind them."""
    chance = random.Random(SEED)
    for _ in range(count * FACTOR):
        data = bytearray(chance.choice(samples))
        used = [place for place, byte in enumerate(data) if byte]
        for _ in range(chance.choice([1, 1, 2, 5])):
            new = chance.choice([chance.randbytes(1), chance.choice(_NUMBERS), b"xgLKS1256"])
            new = bytes([chance.choice(new)]) if new.startswith(b"xg") else new
            place = chance.choice(used)
            data[place : place + len(new)] = new
        yield mend(data)[: chance.randrange(len(data)) if chance.random() < 0.05 else None]

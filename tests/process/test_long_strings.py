import random

import pytest

from dunnage.process.long_strings import SHORTEST, LongStrings
from dunnage.process.redaction import MASK, Redactor


def test_it_covers_every_occurrence_and_nothing_else():
    draw = random.Random(1)

    def word(least, most):
        return "".join(draw.choices("ab", weights=(9, 1), k=draw.randint(least, most)))

    for _ in range(500):
        strings = [word(SHORTEST, 2 * SHORTEST) for _ in range(4)]
        text = "".join(draw.choice([*strings, word(0, 25), "-"]) for _ in range(8))
        found = LongStrings()
        found.add(strings)
        places = [
            (i, i + len(s)) for s in strings for i in range(len(text)) if text.startswith(s, i)
        ]
        assert _covered(found.spans(text)) == _covered(places)


def _covered(spans):
    return {index for start, end in spans for index in range(start, end)}


@pytest.mark.parametrize("first", [8, 19, 20, 40])
@pytest.mark.parametrize("second", [8, 19, 20, 40])
def test_nothing_shows_of_secrets_that_overlap(first, second):
    whole = random.Random(2).randbytes(40).hex()[: first + second - 3]
    secrets = [whole[:first], whole[-second:], whole[1:7]]
    assert Redactor(secrets).text(f"<{whole}> <{whole}>") == f"<{MASK}> <{MASK}>"


def test_a_secret_within_one_that_is_masked_later_does_not_split_it():
    later = Redactor(["head-hunter2-tail"])
    first = Redactor(["hunter2"]).followed_by(later)
    assert later.text(first.text("<head-hunter2-tail>")) == f"<{MASK}>"
    later.add("unrelated")
    assert not first.reveals("unrelated")


def test_a_string_that_repeats_itself_is_not_compared_at_each_character():
    found = LongStrings()
    found.add(["a" * 1000])
    assert len(list(found.spans("a" * 10_500 + "b" * 2000))) == 11


def test_a_large_secret_is_masked_whole_and_line_by_line():
    lines = [random.Random(number).randbytes(32).hex() for number in range(3000)]
    redactor = Redactor(["\n".join(lines), "hunter2"])
    assert redactor.text("<" + "\n".join(lines) + "> hunter2") == f"<{MASK}> {MASK}"
    assert redactor.text(f"{lines[7]}, {lines[8][:-1]}") == f"{MASK}, {lines[8][:-1]}"

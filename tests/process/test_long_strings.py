import random
import re

from dunnage.process.long_strings import SHORTEST, LongStrings
from dunnage.process.redaction import MASK, Redactor


def test_it_finds_what_a_regular_expression_does():
    draw = random.Random(1)

    def word(least, most):
        return "".join(draw.choices("ab", weights=(9, 1), k=draw.randint(least, most)))

    for _ in range(500):
        strings = [word(SHORTEST, 2 * SHORTEST) for _ in range(4)]
        text = "".join(draw.choice([*strings, word(0, 25), "-"]) for _ in range(8))
        found = LongStrings()
        found.add(strings)
        assert found.split(text) == re.split("|".join(sorted(strings, key=len)[::-1]), text)


def test_a_large_secret_is_masked_whole_and_line_by_line():
    lines = [random.Random(number).randbytes(32).hex() for number in range(3000)]
    redactor = Redactor(["\n".join(lines), "hunter2"])
    assert redactor.text("<" + "\n".join(lines) + "> hunter2") == f"<{MASK}> {MASK}"
    assert redactor.text(f"{lines[7]}, {lines[8][:-1]}") == f"{MASK}, {lines[8][:-1]}"

"""Finding secrets that stand under no secret-like key, by their form or the words before them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dunnage.secret_names import is_secret_setting

_ISSUED = re.compile(
    r"(?<![\w-])(?:(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|[sr]k_(?:live|test)_|hv[sb]\.|AIza"
    r"|AGE-SECRET-KEY-)[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w.-]{8,}"
    r"|\$(?:2[aby]|[156y]|apr1|argon2\w*)\$[\w./$=,+]{12,})"
)
_VALUE = r"""(?P<value>"[^"\n]+"|'[^'\n]+'|[^\s"'<${(-][^\s"'<]*)"""
_AFTER_A_NAME = [
    re.compile(rf"(?<![\w-])(?:--|ENV +)(?P<name>[\w-]+) +{_VALUE}"),
    re.compile(r"<(?P<name>[\w.-]+)>(?P<value>[^<\n]+)</"),
]
_AFTER_WORDS = [
    re.compile(rf"\bBearer +{_VALUE}"),
    re.compile(rf"""(?<!\S)(?:-u|--user)[ =]["']?[\w.@-]*[A-Za-z][\w.@-]*:{_VALUE}"""),
    re.compile(rf"(?:\bsshpass|\blogin\b[^\n]{{0,200}}?) -p *{_VALUE}"),
    re.compile(r"(?i)\b(?:password|identified by) +(?P<value>'[^'\n]+')"),
    re.compile(rf"""(?i)(?<![a-z])(?:pass|pwd|pw|psk)["']? *[:=] *{_VALUE}"""),
]
_WORD = re.compile(r"[\w+/-]{12,}={0,2}", re.ASCII)
_WITH_SIGNS = re.compile(r"""(?<![^\s"'=])[\w!#$%&*+?@^~.-]{10,64}(?![^\s"',])""", re.ASCII)
_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_HEX = re.compile(r"(?i)[0-9a-f]+")
_ABOUT_A_DIGEST = re.compile(
    r"(?i)(?<![a-z])(sha\d*|shasum|md5|h1|zh|ref|rev|revision|tag|version|uses)(?![a-z])"
    r"|digest|checksum|commit|hash|integrity|fingerprint"
)
_SHORTEST_HEX, _SHORTEST_RANDOM = 32, 12


def unlabelled_secrets(text: str, about: str = "") -> Iterator[str]:
    """`about` names the text. Digests stay visible where it, or their line, calls them that."""
    yield from _ISSUED.findall(text)
    named = (
        m for each in _AFTER_A_NAME for m in each.finditer(text) if is_secret_setting(m["name"])
    )
    for found in (*named, *(m for each in _AFTER_WORDS for m in each.finditer(text))):
        if not (value := found["value"].strip("\"'")).startswith(("$", "{{", "###ZARF_", "var.")):
            yield value
    for line in text.splitlines():
        for word in _WORD.finditer(line):
            before = re.split(r"[,;]", line[max(0, word.start() - 40) : word.start()])[-1]
            before += " sha" * word[0].startswith(("sha256-", "sha384-", "sha512-"))
            if _is_random(word[0]) and not _ABOUT_A_DIGEST.search(f"{about} {before}"):
                yield word[0]
        yield from filter(_is_generated_password, _WITH_SIGNS.findall(line))


def _is_random(word: str) -> bool:
    """Names are made of words. Random text changes between capitals, letters and digits often."""
    pieces = re.findall(r"[^\W_]+", word)
    for piece in (each for each in pieces if len(each) >= _SHORTEST_RANDOM):
        if _HEX.fullmatch(piece):  # a short one is a cloud's ID, and one in a path is a digest
            if len(piece) >= _SHORTEST_HEX and "/" not in word:
                return True
        elif _mean_run(piece) < 3.2 and (_mean_run(piece) < 2.5 or re.search(r"\d", piece)):
            return True
    is_long = len(word) >= (20 if re.search(r"[_-]", word) else _SHORTEST_RANDOM)
    return is_long and _has_every_case(word) and _mean_run(word) < 2.2


def _is_generated_password(word: str) -> bool:
    has_sign = re.search(r"[!#$%&*+?@^~]", word)
    return bool(has_sign) and _has_every_case(word) and _mean_run(word) < 2.5


def _has_every_case(word: str) -> bool:
    return all(any(map(test, word)) for test in (str.isupper, str.islower, str.isdigit))


def _mean_run(word: str) -> float:
    runs = _RUN.findall(word)
    return sum(map(len, runs)) / len(runs)

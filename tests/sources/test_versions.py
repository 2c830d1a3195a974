import pytest

from dunnage.errors import DunnageError
from dunnage.sources.versions import Constraints, newest_first

OFFERED = ["1.0.0", "1.2.0", "1.2.9", "1.10.0", "2.0.0-rc1", "2.0.0", "2.1.0-beta1", "nightly"]


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        ("", "2.0.0"),
        ("1.2", "1.2.0"),
        ("= 1.2.9", "1.2.9"),
        ("~> 1", "1.10.0"),
        ("~> 1.2", "1.10.0"),
        ("~>1.2.0", "1.2.9"),
        ("~> 1.2.0, != 1.2.9", "1.2.0"),
        (">= 1.0, < 2", "1.10.0"),
        ("<= 1.2", "1.2.0"),
        ("> 2.0.0", None),
        (">= 2.1.0-beta1", None),
        ("2.1.0-beta1", "2.1.0-beta1"),
        (">= 1.0, 2.0.0-rc1", "2.0.0-rc1"),
        ("1.0.0, 1.2.0", None),
    ],
)
def test_newest_allowed_version(text, chosen):
    assert Constraints(text).newest(OFFERED) == chosen


def test_prereleases_sort_as_semantic_versions():
    ordered = ["1.0.0", "1.0.0-rc.10", "1.0.0-rc.2", "1.0.0-rc", "1.0.0-beta", "1.0.0-1"]
    assert newest_first(reversed(ordered)) == ordered


@pytest.mark.parametrize("text", ["=> 1.0", "^1.2", "1.x", "1.2.3.4", ">= 1 < 2", "latest"])
def test_other_syntax_is_refused(text):
    with pytest.raises(DunnageError, match="is not a version constraint"):
        Constraints(text)

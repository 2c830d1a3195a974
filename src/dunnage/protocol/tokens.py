"""A place where a file uses the token of a Zarf variable or constant."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from dunnage.errors import Location, Problem, suggest


@dataclass(frozen=True)
class TokenUse:
    is_constant: bool
    name: str
    location: Location
    misspelled: str = ""
    """The text, if it only looks like a token. It is a mistake when `name` is known."""

    @classmethod
    def of(cls, token: str, location: Location) -> TokenUse:
        """From a name such as `ZARF_VAR_REGION`."""
        _, sort, name = token.split("_", 2)
        return cls(sort == "CONST", name, location)

    def as_misspelled(self, *, is_constant: bool) -> Problem:
        token = f"###ZARF_{'CONST' if is_constant else 'VAR'}_{self.name}###"
        return Problem(
            f"{self.misspelled} is not filled in here, and would be deployed as it is written",
            remedy=f"Write {token}. For the text itself, put it in a constant, and use its token.",
            location=self.location,
        )

    def as_unknown(self, known: Collection[str]) -> Problem:
        noun, token = ("constant", "CONST") if self.is_constant else ("variable", "VAR")
        remedy = (
            f"{suggest(self.name, known, noun=f'{noun}s')} Otherwise declare it under '{noun}s'"
        )
        return Problem(
            f"nothing declares or sets the {noun} of ###ZARF_{token}_{self.name}###",
            "The token would be deployed as it is written.",
            f"{remedy}." if self.is_constant else f"{remedy}, or pass `--set {self.name}=…`.",
            self.location,
        )

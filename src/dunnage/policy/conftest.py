"""Running conftest. Its inputs hold secrets, so they are passed as files that have no name."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from dunnage import disk
from dunnage.definition.policies import Policy
from dunnage.errors import DunnageError, Location
from dunnage.policy.files import check_has_rules, path_of
from dunnage.policy.ignored_values import RULE_KEY
from dunnage.process.capture import Captured, capture_group
from dunnage.process.stop import Stop

_OPEN_AT_ONCE = 200
_RULES = "policy"
_PLACE = re.compile(rf"\b{_RULES}/(\S+?\.rego)(?::(\d+))?")
_OLD_SYNTAX = "keyword is required"


class Message(NamedTuple):
    """What one rule says of one input."""

    document: int
    """The index of that input."""
    rule: str
    text: str
    denies: bool


@dataclass(frozen=True)
class Conftest:
    program: Path
    tmpdir: Path
    stop: Stop

    def compile(self, policy: Policy) -> Policy:
        """Return the policy with the version of Rego that it is written in, or raise its errors."""
        failures = []
        for version in ("v1", "v0"):
            attempt = policy.model_copy(update={"rego_version": version})
            with self._staged(attempt, attempt.files) as folder:
                done = self._test(attempt, folder, [{}], "--namespace=__none__")[1]
            if done.code == 0:
                check_has_rules(attempt)
                return attempt
            failures.append(done)
        is_old = _OLD_SYNTAX in failures[0].stderr and "rego_parse_error" not in failures[1].stderr
        raise _failure(policy, failures[is_old], "does not compile")

    def evaluate(
        self, policy: Policy, files: Mapping[str, str], documents: Sequence[Any]
    ) -> list[Message]:
        """Run every namespace of `files` on each document. The messages may repeat secrets."""
        messages: list[Message] = []
        with self._staged(policy, files) as folder:
            for start in range(0, len(documents), _OPEN_AT_ONCE):
                batch = documents[start : start + _OPEN_AT_ONCE]
                names, done = self._test(policy, folder, batch, "--all-namespaces")
                try:
                    messages += _messages(done, {n: start + i for i, n in enumerate(names)})
                except (ValueError, KeyError, TypeError):
                    raise _failure(policy, done, "could not be evaluated") from None
        return sorted(set(messages))

    @contextmanager
    def _staged(self, policy: Policy, files: Mapping[str, str]) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.tmpdir, prefix="dunnage-") as folder:
            groups = {_RULES: files} | {f"data{i}": each for i, each in enumerate(policy.data)}
            for top, texts in groups.items():
                for name, text in texts.items():
                    disk.write_private(Path(folder, top, name), text.encode(), durable=False)
            yield Path(folder)

    def _test(
        self, policy: Policy, folder: Path, documents: Sequence[Any], namespaces: str
    ) -> tuple[list[str], Captured]:
        """Return the names that conftest has for the documents, and what it printed."""
        flags = [f"--policy={_RULES}", *(f"--data=data{i}" for i in range(len(policy.data)))]
        flags += [f"--rego-version={policy.rego_version}", namespaces]
        flags += ["--parser=json", "--output=json", "--no-fail"]
        with ExitStack() as stack:
            descriptors = []
            for document in documents:
                file = stack.enter_context(tempfile.TemporaryFile(dir=self.tmpdir))
                # conftest takes each item of a list as one input, and an input may be a list.
                file.write(json.dumps([document]).encode())
                file.seek(0)
                descriptors.append(file.fileno())
            names = [f"/dev/fd/{each}" for each in descriptors]
            # No CONFTEST_ variable, conftest.toml or plugin of this machine may change the result.
            return names, capture_group(
                [self.program, "test", *flags, *names],
                env={"HOME": str(folder)},
                cwd=folder,
                stop=self.stop,
                pass_fds=descriptors,
            )


def _messages(done: Captured, indexes: Mapping[str, int]) -> list[Message]:
    results = json.loads(done.stdout)
    if done.code or {each["filename"] for each in results} != indexes.keys():
        raise ValueError("it has not answered for every input")
    return [
        Message(
            indexes[result["filename"]],
            each["metadata"].get(RULE_KEY) or each["metadata"]["query"].removeprefix("data."),
            each["msg"],
            denies=key == "failures",
        )
        for result in results
        for key in ("failures", "warnings")
        for each in result.get(key) or ()
    ]


def _failure(policy: Policy, done: Captured, what: str) -> DunnageError:
    said = re.sub(r"^Error: (running test: |load: |loading policies: )*", "", done.stderr.strip())
    first = _PLACE.search(said)
    return DunnageError(
        f"the policy {policy.name} {what}",
        detail=_PLACE.sub(
            lambda at: at[0].replace(f"{_RULES}/{at[1]}", path_of(policy, at[1])), said
        )
        or f"conftest ended with {done.code}, and gave no verdict.",
        remedy="Nothing passes a policy that cannot be run. Correct it.",
        location=Location(path_of(policy, first[1]), int(first[2])) if first and first[2] else None,
    )

"""Running git on one bare repository of our own, with a login that only its environment holds."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from dunnage.errors import DunnageError
from dunnage.network.proxies import for_git
from dunnage.process.capture import Captured, capture
from dunnage.process.stop import Stop
from dunnage.sources.http import without_credentials
from dunnage.sources.logins import with_login

Refs = dict[str, str]
"""Object ids, by the ref's full name."""

# They would point git at the repository of whatever started dunnage, such as a hook.
_REDIRECTING = re.compile(
    r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|PREFIX|QUARANTINE_PATH|DEFAULT_\w+"
    r"|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|SHALLOW_FILE|TRACE\w*|CURL_VERBOSE)"
)
_SETTINGS = (
    *("core.hooksPath=/dev/null", "gc.auto=0", "maintenance.auto=false"),
    *("http.lowSpeedLimit=1", "http.lowSpeedTime=600"),
)


def find_git(ambient: Mapping[str, str]) -> str:
    if program := shutil.which("git", path=ambient.get("PATH")):
        return program
    raise DunnageError("`repos` needs git, which is not on PATH", remedy="Install git.")


@dataclass(frozen=True)
class Git:
    program: str
    folder: Path
    env: Mapping[str, str] = field(repr=False)
    settings: tuple[str, ...] = _SETTINGS
    stop: Stop = field(default_factory=Stop)

    @classmethod
    def at(cls, folder: Path, ambient: Mapping[str, str], url: str, *, insecure: bool) -> Git:
        """`url` is the remote that it will talk to."""
        ambient = for_git(ambient, url)
        env = {name: text for name, text in ambient.items() if not _REDIRECTING.fullmatch(name)}
        env |= {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C", "GIT_DIR": str(folder)}
        if bundle := env.get("SSL_CERT_FILE"):  # some builds of git do not look at it
            env.setdefault("GIT_SSL_CAINFO", bundle)
        if insecure:
            env["GIT_SSL_NO_VERIFY"] = "true"
        return cls(find_git(ambient), folder, env)

    def logged_in(self, url: str, username: str, password: str) -> Git:
        return replace(self, env=with_login(self.env, url, username, password))

    def attempt(self, *arguments: str, stdin: bytes = b"") -> Captured:
        self.stop.check()
        options = [word for each in self.settings for word in ("-c", each)]
        done = capture([self.program, *options, *arguments], env=self.env, stdin=stdin)
        self.stop.check()
        return done

    def run(self, *arguments: str, failed: str, remedy: str = "", stdin: bytes = b"") -> str:
        done = self.attempt(*arguments, stdin=stdin)
        if done.code:
            raise failure(failed, done, remedy)
        return text_of(done)

    def initialise(self) -> None:
        self.run("init", "--bare", "--quiet", "--template=", failed="git cannot make a repository")

    def refs(self) -> Refs:
        form = "--format=%(objectname)\t%(refname)"
        listing = self.run(
            "for-each-ref", form, "refs/heads", "refs/tags", failed="git cannot list the refs"
        )
        return refs_in(listing)

    def commit_of(self, revision: str) -> str | None:
        done = self.attempt("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")
        return None if done.code else text_of(done).strip()

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.attempt("merge-base", "--is-ancestor", older, newer).code == 0


def text_of(done: Captured) -> str:
    return done.stdout.decode(errors="surrogateescape")


def refs_in(listing: str) -> Refs:
    found = re.findall(r"(?m)^([0-9a-f]+)\t(refs/(?:heads|tags)/[^\n^]+)$", listing)
    return {name: object_id for object_id, name in found}


def failure(failed: str, done: Captured, remedy: str) -> DunnageError:
    return DunnageError(failed, detail=without_credentials(done.stderr.strip()), remedy=remedy)

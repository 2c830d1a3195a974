"""The `ssh` block, and its validation before and after references are resolved."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dunnage.definition.document import KeyPath
from dunnage.definition.models import Settings, Text
from dunnage.errors import DunnageError, Problem

_HOST_KEY = re.compile(r"(?:[^@\s]\S*\s+)?((?:ssh|ecdsa|sk)-\S+)\s+(AAAA[\w+/]+=*)(?:\s.*)?")
_FORMS = {
    "host": (r"[\w:][\w.:%-]*", "Give a name or an address alone. `user` and `port` are apart."),
    "user": (r"(\w[\w.@$-]*)?", "Give the name of a login."),
    "port": (r"[1-9][0-9]{0,4}", "Give a number from 1 to 65535."),
    "key": (r"(?s)(\s*-----BEGIN .*)?", "Give the private key's text. A path goes in `keyFile`."),
    "keyFile": (r".*", "Give a path. The key's text goes in `key`."),
}


class Host(Settings):
    host: Text
    """A name or an address."""
    user: Text = ""
    """The login. The default is your own."""
    port: Text = "22"
    """The port of its SSH server."""
    key: Text = ""
    """The private key's text. It is always masked."""
    key_file: Text = ""
    """In place of `key`: a path on the deploying machine. With neither, OpenSSH tries ssh-agent and
    its default key files. A key with a passphrase must be in the agent."""
    host_keys: tuple[Text, ...] | Text | None = None
    """The host's public keys, as a list or as lines of text. Without them, known_hosts decides. The
    key of a host that it lacks is accepted once, and remembered. Write each as in a `.pub` file, or
    as `ssh-keyscan` prints it."""
    machine: Text = ""
    """Tells a new machine from the one that had its address before."""

    def given_keys(self) -> tuple[str, ...]:
        found = map(_HOST_KEY.fullmatch, self._key_lines())
        return tuple(f"{each[1]} {each[2]}" for each in found if each)

    def faults(self, *, resolved: bool) -> Iterator[tuple[KeyPath, Problem]]:
        """Yield the problems of these settings. They show no value, since any may be secret."""
        written = self.model_dump()
        for key, (form, remedy) in _FORMS.items():
            text = written[key]
            fits = re.fullmatch(form, text, re.ASCII) and (key != "port" or int(text) < 1 << 16)
            if not fits and (resolved or "${{" not in text):
                yield (key,), Problem(f"'{key}' is not valid for ssh", remedy=remedy)
        if self.key and self.key_file:
            yield ("keyFile",), Problem("ssh has both 'key' and 'keyFile'", remedy="Keep one.")
        lines = self._key_lines()
        checked = [each for each in lines if resolved or "${{" not in each]
        if self.host_keys is not None and not (lines and all(map(_HOST_KEY.fullmatch, checked))):
            remedy = "Give each as in the host's .pub file: `ssh-ed25519 AAAA…`."
            yield ("hostKeys",), Problem("'hostKeys' does not hold public keys", remedy=remedy)

    def key_path(self, base: Path | None) -> Path | None:
        if not self.key_file:
            return None
        path = Path.home() / self.key_file[2:] if self.key_file[:2] == "~/" else Path(self.key_file)
        if base is None and not path.is_absolute():
            raise DunnageError(
                f"the keyFile {path} is relative, and there is no directory to resolve it against",
                remedy="Give an absolute path, or one that starts with ~/.",
            )
        path = base / path if base else path
        if not path.is_file():
            raise DunnageError(f"the keyFile {path} does not exist", remedy="Correct the path.")
        return path

    def _key_lines(self) -> list[str]:
        texts = (self.host_keys,) if isinstance(self.host_keys, str) else self.host_keys or ()
        lines = (line.strip() for text in texts for line in text.splitlines())
        return [line for line in lines if line and not line.startswith("#")]


class Ssh(Host):
    jump: Host | None = None
    """A host to go through."""
    wait_seconds: int = 300
    """How long to wait for the host to come up. A refused login is retried too, unless the host's
    key is known from an earlier visit."""

    def faults(self, *, resolved: bool = False) -> Iterator[tuple[KeyPath, Problem]]:
        yield from super().faults(resolved=resolved)
        for path, problem in self.jump.faults(resolved=resolved) if self.jump else ():
            yield ("jump", *path), problem


def settled(data: Any) -> Ssh:
    """Validate the block once its references have values, which may be of any type."""
    for hop in filter(None, (data, data.get("jump"))):
        # Dropping null host keys would accept any, where the author meant to check.
        for key in (key for key in ("host", "hostKeys") if hop.get(key, "") is None):
            raise DunnageError(f"'{key}' is null for ssh", remedy="Check what it refers to.")
    try:
        ssh = Ssh.model_validate(data)
    except ValidationError as error:
        path = error.errors()[0]["loc"]
        raise DunnageError(
            f"'{path[path[0] == 'jump']}' must be text for ssh",
            remedy="Refer to one item of the value, as in ${{ outputs.vm.addresses[0] }}.",
        ) from None
    if faults := [problem for _, problem in ssh.faults(resolved=True)]:
        raise DunnageError.of(faults)
    return ssh

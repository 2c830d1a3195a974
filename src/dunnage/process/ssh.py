"""Reaching another host through the system's OpenSSH, with its host key checked."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dunnage import disk
from dunnage.errors import DunnageError
from dunnage.process.capture import capture
from dunnage.process.environment import closed_environment
from dunnage.process.retry import poll
from dunnage.process.stop import Stop

_TARGET, _JUMP = "target", "jump"
_FOR_ALL = (
    *("BatchMode yes", "RequestTTY no", "LogLevel ERROR", "ConnectTimeout 10"),
    *("ServerAliveInterval 15", "ServerAliveCountMax 4"),
    *("GlobalKnownHostsFile /dev/null", "CheckHostIP no", "UpdateHostKeys no"),
)
_USER_FILES = ("known_hosts", "known_hosts2")
_SYSTEM_FILES = ("/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2")
_ENTRY = re.compile(
    r"(?m)^[ \t]*(?:(@cert-authority|@revoked)\s+)?[^#@\s]\S*[ \t]+(\S+)[ \t]+(\S+)"
)
_UNREADABLE_KEY = re.compile(r"(?m)^Load key ")


@dataclass(frozen=True)
class KnownHosts:
    """What the user's and the system's known_hosts files say of one host."""

    keys: tuple[str, ...] = ()
    """Each is `TYPE BASE64`, like the other two."""
    authorities: tuple[str, ...] = ()
    revoked: tuple[str, ...] = ()

    @property
    def vouches(self) -> bool:
        return bool(self.keys or self.authorities)


@dataclass(frozen=True)
class Hop:
    """An SSH host. Its fields go into a configuration file, so the caller must validate them."""

    host: str
    port: int = 22
    user: str = ""
    key: str = field(default="", repr=False)
    key_file: Path | None = None
    host_keys: tuple[str, ...] = ()
    """Each is `TYPE BASE64`. With none, known_hosts decides, or else the first key is accepted."""
    remembered: bool = False
    """The host keys are from an earlier visit, so the machine is not new."""
    known_hosts: KnownHosts = field(default_factory=KnownHosts)

    @property
    def known_as(self) -> str:
        """The host's name in a known_hosts file."""
        return self.host.lower() if self.port == 22 else f"[{self.host.lower()}]:{self.port}"

    @property
    def by_known_hosts(self) -> bool:
        return not self.host_keys and self.known_hosts.vouches

    def __str__(self) -> str:
        port = f" port {self.port}" if self.port != 22 else ""
        return f"{self.user}@{self.host}".removeprefix("@") + port


@dataclass(frozen=True)
class Connection:
    """A host that has answered. `ssh -F CONFIG ALIAS` reaches it, and accepts no other key."""

    program: str
    config: Path
    env: Mapping[str, str]
    hops: tuple[Hop, ...]
    """The host and then any jump host, each with the keys that it is held to."""
    alias: str = _TARGET

    def arguments(self, command: str) -> list[str]:
        """Build the command line. Anyone on either machine can read it: send secrets as input."""
        return [self.program, "-F", str(self.config), self.alias, command]


def find_ssh(ambient: Mapping[str, str]) -> str:
    if program := shutil.which("ssh", path=ambient.get("PATH")):
        return program
    raise DunnageError(
        "`ssh` needs OpenSSH's client, which is not on PATH",
        remedy="Install it. On Debian its package is openssh-client.",
    )


def reach(
    hops: Sequence[Hop],
    folder: Path,
    *,
    ambient: Mapping[str, str],
    seconds: float,
    stop: Stop,
    note: Callable[[str], None],
) -> Connection:
    """Try until the host runs a command. `folder` is private, and outlasts the connection."""
    # OpenSSH starts the jump through $SHELL, which may be one that quotes differently.
    env = closed_environment(ambient, ("KRB5CCNAME",)) | {"SHELL": "/bin/sh"}
    program = find_ssh(ambient)
    hops = [_held_to_known_hosts(hop, program, ambient) for hop in hops]
    connection = Connection(program, folder / "config", env, tuple(hops))
    said = stderr = ""
    for _ in poll(seconds, stop, every=1):
        # Afresh each time, since a machine may replace its host keys while it first starts.
        _configure(connection)
        done = capture(connection.arguments("true"), env=env)
        if done.code == 0:
            connection = replace(connection, hops=_with_keys_seen(connection))
            _configure(connection)
            return connection
        stop.check()
        stderr = done.stderr.replace("\r", "").strip() or f"ssh exited with code {done.code}"
        _raise_if_permanent(hops, stderr)
        if seconds and (cause := stderr.splitlines()[0]) != said:
            note(f"waiting for {_route(hops)}: {cause}")
            said = cause
    raise DunnageError(
        f"cannot reach {_route(hops)}" + (f" within {seconds:g} s" if seconds else ""),
        detail=stderr,
        remedy="Check the host, user and key. Raise waitSeconds if it needs longer.",
    )


def _held_to_known_hosts(hop: Hop, ssh: str, ambient: Mapping[str, str]) -> Hop:
    """Apply known_hosts, which beats a remembered key, but only revokes `hostKeys`."""
    known = _look_up(hop, ssh, ambient)
    keys = hop.host_keys
    if hop.remembered:
        listed_types = {each.split()[0] for each in known.keys}
        keys = tuple(k for k in keys if k in known.keys or k.split()[0] not in listed_types)
        if hop.host_keys and not keys:
            raise DunnageError(
                f"known_hosts has another host key for {hop} than the one that it had before",
                detail="Nothing was sent to it.",
                remedy="If the machine was replaced, give its key in hostKeys, or its new "
                f"identifier in `machine`. If known_hosts is out of date, {_forget(hop)}.",
            )
    return replace(hop, host_keys=keys, known_hosts=known)


def _look_up(hop: Hop, ssh: str, ambient: Mapping[str, str]) -> KnownHosts:
    """Look the host up with `ssh-keygen`, which understands hashed names and patterns."""
    home = Path(ambient.get("HOME") or Path.home())
    files = [home / ".ssh" / name for name in _USER_FILES] + list(map(Path, _SYSTEM_FILES))
    found: dict[str, list[str]] = {"": [], "@cert-authority": [], "@revoked": []}
    for file in filter(os.path.isfile, files):
        search = os.pathsep.join((str(Path(ssh).parent), ambient.get("PATH", "")))
        keygen = shutil.which("ssh-keygen", path=search)
        done = keygen and capture([keygen, "-F", hop.known_as, "-f", file], env={})
        if not done or done.code not in (0, 1):  # 1 means that the host is not in it
            raise DunnageError(
                f"cannot look {hop.known_as} up in {file}",
                detail=done.stderr.strip() if done else "ssh-keygen is not on PATH.",
                remedy="Check that you may read the file, and that ssh-keygen is installed.",
            )
        for entry in _ENTRY.finditer(done.stdout.decode(errors="replace")):
            found[entry[1] or ""].append(f"{entry[2]} {entry[3]}")
    return KnownHosts(*(tuple(dict.fromkeys(each)) for each in found.values()))


def _forget(hop: Hop) -> str:
    return f"run `ssh-keygen -R {shlex.quote(hop.known_as)}`"


def _route(hops: Sequence[Hop]) -> str:
    return " through ".join(map(str, hops))


def _raise_if_permanent(hops: Sequence[Hop], stderr: str) -> None:
    if "Host key verification failed" in stderr:
        name = re.escape(hops[-1].known_as if hops[-1].by_known_hosts else _JUMP)
        hop = hops[-1] if re.search(rf"(?i)host key (is known )?for {name}\s", stderr) else hops[0]
        shown = re.search(r"SHA256:[\w+/]+", stderr)
        detail = "Nothing was sent to it." + (f" It showed {shown[0]}." if shown else "")
        if "REVOKED" in stderr:
            summary = f"{hop} has a host key that known_hosts revokes"
            raise DunnageError(summary, detail=detail, remedy="Give the machine a new host key.")
        if hop.by_known_hosts:
            raise DunnageError(
                f"{hop} does not have the host key that known_hosts gives",
                detail=detail,
                remedy=f"If the machine was replaced, {_forget(hop)}, or give its key in "
                "hostKeys. Otherwise someone may be posing as it.",
            )
        raise DunnageError(
            f"{hop} does not have the host key "
            + ("that it had before" if hop.remembered else "that hostKeys gives"),
            detail=detail,
            remedy="If the machine was replaced, give its key in hostKeys, or its new identifier "
            "in `machine`. Otherwise someone may be posing as it.",
        )
    if _UNREADABLE_KEY.search(stderr):
        raise DunnageError(
            f"OpenSSH cannot use the private key for {_route(hops)}",
            detail=stderr.splitlines()[-2] if "\n" in stderr else stderr,
            remedy="`key` takes the key's text, and `keyFile` a file that only you can read.",
        )
    # A new machine may answer before it has been given the user's key.
    if "Permission denied (" in stderr and hops[0].remembered:
        raise DunnageError(
            f"{_route(hops)} refused the login",
            detail=stderr,
            remedy="Check the user and key. A key with a passphrase has to be in ssh-agent.",
        )


def _configure(connection: Connection) -> None:
    """Write the ssh_config. The user's and the system's are not read, so cannot redirect it."""
    folder, lines = connection.config.parent, []
    for alias, hop in zip((_TARGET, _JUMP), connection.hops, strict=False):
        known, key_file = folder / f"{alias}.known", hop.key_file
        entries = [f"@revoked * {each}" for each in hop.known_hosts.revoked]
        if hop.by_known_hosts:
            entries += (f"* {each}" for each in hop.known_hosts.keys)
            entries += (f"@cert-authority * {each}" for each in hop.known_hosts.authorities)
        _write(known, [*entries, *(f"{alias} {each}" for each in hop.host_keys)])
        if hop.key:
            key_file = folder / f"{alias}.key"
            _write(key_file, hop.key.strip().splitlines())
        lines += [f"Host {alias}", f"HostName {hop.host.replace('%', '%%')}", f"Port {hop.port}"]
        if not hop.by_known_hosts:  # a host's certificate has its real name
            lines.append(f"HostKeyAlias {alias}")
        is_strict = hop.host_keys or hop.by_known_hosts
        lines.append(f"UserKnownHostsFile {_quoted(known)}")
        lines.append(f"StrictHostKeyChecking {'yes' if is_strict else 'accept-new'}")
        if hop.user:
            lines.append(f"User {hop.user}")
        if key_file:
            lines += [f"IdentityFile {_quoted(key_file)}", "IdentitiesOnly yes"]
        if alias == _TARGET and connection.hops[1:]:
            # ProxyJump would pass the configuration's path on without quotes.
            start = shlex.join((connection.program, "-F", str(connection.config)))
            lines.append(f"ProxyCommand {start.replace('%', '%%')} -W '[%h]:%p' {_JUMP}")
    _write(connection.config, [*lines, "Host *", *_FOR_ALL])


def _with_keys_seen(connection: Connection) -> tuple[Hop, ...]:
    hops = []
    for alias, hop in zip((_TARGET, _JUMP), connection.hops, strict=False):
        lines = (connection.config.parent / f"{alias}.known").read_text().splitlines()
        keys = (" ".join(each.split()[1:3]) for each in lines if not each.startswith("@"))
        # Where an authority may have vouched for it, the listed keys need not include its own.
        by_authority = hop.by_known_hosts and hop.known_hosts.authorities
        hops.append(hop if by_authority else replace(hop, host_keys=tuple(keys)))
    return tuple(hops)


def _write(path: Path, lines: Sequence[str]) -> None:
    text = "".join(f"{line}\n" for line in lines)
    disk.write_private(path, text.encode(errors="surrogateescape"), durable=False)


def _quoted(path: Path) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", str(path)).replace("%", "%%") + '"'

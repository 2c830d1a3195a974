"""Facts about this machine: its platform, its user, and dunnage's directories on it."""

from __future__ import annotations

import getpass
import ipaddress
import os
import platform
import sys
from pathlib import Path

import platformdirs

from dunnage.errors import DunnageError
from dunnage.system import native

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
KIT_FILE = "kit.json"


def architecture() -> str:
    machine = platform.machine().lower()
    return _ARCHITECTURES.get(machine, machine)


def operating_system() -> str:
    return "windows" if sys.platform == "win32" else sys.platform


def this_platform() -> str:
    """Return the platform as Go names it, such as `linux/amd64`."""
    return f"{operating_system()}/{architecture()}"


def kit_folder() -> Path | None:
    """The unpacked kit that dunnage runs from, if it does. Its Python is in `python/bin`."""
    folder = Path(sys.executable).parent.parent.parent
    return folder if (folder / KIT_FILE).is_file() else None


def home_folder() -> Path:
    return _folder("DUNNAGE_HOME", platformdirs.user_data_dir("dunnage", appauthor=False))


def cache_folder() -> Path:
    return _folder("DUNNAGE_CACHE", platformdirs.user_cache_dir("dunnage", appauthor=False))


def typed_path(text: str | os.PathLike[str]) -> Path:
    """Turn a path that the user typed into a `Path`, with `~` expanded as a shell would."""
    if "\0" in os.fspath(text):
        raise DunnageError("a path cannot hold a null character", remedy="Check its escapes.")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (the method would raise)


def _folder(variable: str, default: str) -> Path:
    return typed_path(os.environ.get(variable) or default).resolve()


def is_loopback(address: str | None) -> bool:
    """Whether a host name or IP address, with or without a port, means this machine."""
    name = (address or "").lower()
    if name.startswith("[") or name.count(":") == 1:
        name = name[1:].partition("]")[0] if name.startswith("[") else name.partition(":")[0]
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")


def who() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        user = str(native.user_id())
    return f"{user}@{platform.node()}"

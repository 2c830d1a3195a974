"""Which engine a tree is used with."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from dunnage import disk
from dunnage.kinds.terraform.pack.requirements import DEFAULT_HOSTS
from dunnage.kinds.terraform.pack.root import PROVIDER_LOCK
from dunnage.protocol.discover import EngineSign

_MANAGERS = (".tool-versions", "mise.toml", ".mise.toml")
_VERSION = r"v?(\d+\.\d+(?:\.\d+)?(?:-\w+)?)?"


def engine_sign(folder: Path, top: Path, show: Callable[[Path], str]) -> EngineSign | None:
    """Code that only OpenTofu reads decides, then a version manager's pin, then the lock file."""
    pins = list(_pins(folder, top, show))
    if only_tofu := min((*folder.glob("*.tofu"), *folder.glob("*.tofu.json")), default=None):
        by_code = EngineSign("opentofu", show(only_tofu))
        return next((pin for pin in pins if pin.name == "opentofu"), by_code)
    # OpenTofu's lock names Terraform's registry too, where a source spells that out.
    lock = _text_of(folder / PROVIDER_LOCK)
    locked = "opentofu" if "tofu init" in lock else None
    locked = locked or next((name for name, host in DEFAULT_HOSTS.items() if host in lock), None)
    if pins:
        return next((pin for pin in pins if pin.name == locked), pins[0])
    return EngineSign(locked, show(folder / PROVIDER_LOCK)) if locked else None


def _pins(folder: Path, top: Path, show: Callable[[Path], str]) -> Iterator[EngineSign]:
    """The version managers' pins, the nearest first, up to the top of the repository."""
    upward = [folder, *folder.parents]
    last = next((each for each in (top, *top.parents) if (each / ".git").exists()), top)
    for each in upward[: upward.index(last) + 1] if last in upward else [folder]:
        for engine in DEFAULT_HOSTS:
            patterns = {f".{engine}-version": rf"\A\s*(?=\S){_VERSION}"}
            patterns |= dict.fromkeys(_MANAGERS, rf"(?m)^{engine}[ \t=\"']+{_VERSION}")
            for name, pattern in patterns.items():
                if found := re.search(pattern, _text_of(each / name)):
                    yield EngineSign(engine, show(each / name), found[1])


def _text_of(path: Path) -> str:
    try:
        return disk.decode(path.read_bytes()).replace("\r\n", "\n")
    except OSError:
        return ""

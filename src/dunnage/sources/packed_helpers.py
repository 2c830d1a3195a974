"""Chooses the Helm, kubectl or yq that a package carries, if its definition names none."""

from __future__ import annotations

from pathlib import Path

from dunnage import host
from dunnage.archive.manifest import Carried
from dunnage.errors import DunnageError, Interrupted
from dunnage.events import Note
from dunnage.sources import local
from dunnage.sources.builtin_tools import HELPERS, helper_tool
from dunnage.sources.bundles import Bundle, carry, recall, remember
from dunnage.sources.conda_programs import fetch_from_conda
from dunnage.sources.engines import executable_name
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.installed import Installed, search_path
from dunnage.sources.lock import Pin, request_of
from dunnage.sources.versions import Constraints

_FROM_PATH = request_of("PATH")


def pack_helper(name: str, *, platform: str, fetcher: Fetcher) -> Carried:
    """Take what the lock file pins, or else one on PATH that fits, or else conda-forge's."""
    helper_tool(name)  # refuses an unknown name
    bundle = fetcher.once(("packed helper", name, platform), lambda: _find(name, platform, fetcher))
    return carry(bundle, role="tool", name=name, platform=platform, fetcher=fetcher)


def _find(name: str, platform: str, fetcher: Fetcher) -> Bundle:
    helper = HELPERS[name]
    pins = [pin for pin in fetcher.lock.pinned("tool", name) if pin.platform == platform]
    pinned = next((pin for pin in pins if pin.request == _FROM_PATH), None)
    if pinned and (known := recall(("helper", str(pinned), pinned.digest), fetcher)):
        return known
    installed, notes = Installed(), []
    if pins and not pinned:
        notes = ["dunnage.lock chose conda-forge's build, and `create --upgrade` chooses again."]
    elif platform == host.this_platform():
        installed = search_path(name, name, helper.go_package, helper.version_of)
        notes = installed.describe(name)
    for version, path in installed.by_version.items():
        fits = version == pinned.version if pinned else Constraints(helper.versions).allows(version)
        if fits and (bundle := _from_path(name, version, path, fetcher)):
            return bundle
    if pinned:
        notes.append(f"dunnage.lock chose a {name} {pinned.version} that was on PATH.")
    try:
        bundle = fetch_from_conda(helper.conda, "tool", name, name, platform, fetcher)
    except Interrupted:
        raise
    except DunnageError as error:
        cause = error.problems[0]
        raise DunnageError(
            f"cannot get {name} for {platform}",
            detail="\n".join(filter(None, [*notes, cause.summary, cause.detail])),
            remedy=f"Put a {name} ({helper.versions}) on PATH, list one under 'tools', or set "
            "DUNNAGE_CONDA_CHANNEL to a mirror.",
        ) from error
    if not pinned:
        return bundle
    # Whatever its version, it answers the pinned request with other content.
    fetcher.lock.enforce(
        bundle.pins[0].model_copy(update={"request": _FROM_PATH}),
        keep_with=f"Or put the locked {name} on PATH.",
    )
    return bundle.model_copy(update={"pins": ()})


def _from_path(name: str, version: str, path: Path, fetcher: Fetcher) -> Bundle | None:
    """Return the program, unless a lock file has another build of that version."""
    blob, platform = local.keep(path, fetcher), host.this_platform()
    digest = f"sha256:{blob.digest}"
    pin = Pin(
        role="tool",
        name=name,
        platform=platform,
        version=version,
        digest=digest,
        request=_FROM_PATH,
    )
    if digest not in (fetcher.lock.digests_for(pin) or [digest]):
        return None
    fetcher.emit(Note(text=f"Using {name} {version} from {path}"))
    executable = f"bin/{executable_name(name, platform)}"
    bundle = Bundle(files={executable: blob}, executable=executable, version=version, pins=(pin,))
    return remember(("helper", str(pin), digest), bundle, fetcher)

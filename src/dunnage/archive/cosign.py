"""Running this machine's cosign, for keys in a KMS and for keyless signatures."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from dunnage import host
from dunnage.errors import DunnageError
from dunnage.process.capture import capture
from dunnage.sources.builtin_tools import find_helper
from dunnage.sources.http import without_credentials

_CHECK_KEY = "Check the key's address, and the login for that service in this shell."
_NAMING_FILES = {
    "KUBECONFIG", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CA_BUNDLE",
    "AWS_WEB_IDENTITY_TOKEN_FILE", "GOOGLE_APPLICATION_CREDENTIALS", "VAULT_CACERT",
    "SSL_CERT_FILE",
}  # fmt: skip


def in_a_kms(place: str) -> bool:
    """Whether only cosign can reach the key at `place`, such as `awskms:///alias/release`."""
    scheme, has_scheme, _ = place.partition("://")
    return bool(has_scheme) and scheme.isalnum() and scheme not in ("env", "file", "http", "https")


def public_key_of(address: str) -> str:
    """Return the public half of a key in a KMS, as PEM."""
    failed = f"cosign cannot read the key {address}"
    arguments = ["public-key", f"--key={address}", "--outfile=result"]
    return run(arguments, {}, _ambient(), failed, _CHECK_KEY).decode(errors="replace")


def bundle_from(address: str, data: bytes) -> bytes:
    """Sign with a key in a KMS. No transparency log is told."""
    arguments = ["sign-blob", f"--key={address}", "--bundle=result", "--yes"]
    arguments += ["--use-signing-config=false", "--tlog-upload=false", "blob"]
    failed = f"cosign cannot sign with the key {address}"
    return run(arguments, {"blob": data}, _ambient(), failed, _CHECK_KEY)


def run(
    arguments: list[str],
    files: Mapping[str, bytes],
    env: Mapping[str, str] | None,
    failed: str,
    remedy: str,
) -> bytes:
    """Run cosign on `files`, and return the file `result` if it wrote one.

    It runs in the directory of those files. With no `env`, it gets an empty home and nothing else.
    """
    if (program := find_helper("cosign", folders=_own_folders())) is None:
        raise DunnageError(
            "this needs cosign, which is not in dunnage's cache or on PATH",
            detail="One that a package bundles is never used for signatures.",
            remedy="Fetch it with `dunnage tools fetch cosign`, or put it on PATH.",
        )
    with tempfile.TemporaryDirectory(prefix="dunnage-") as folder:
        for name, data in files.items():
            Path(folder, name).write_bytes(data)
        done = capture([program, *arguments], env=env or {"HOME": folder}, cwd=Path(folder))
        if done.code:
            said = [each for each in done.stderr.splitlines() if each.startswith("Error")]
            detail = without_credentials("\n".join(said) or done.stderr.strip()[-1000:])
            raise DunnageError(failed, detail=detail, remedy=remedy)
        result = Path(folder, "result")
        return result.read_bytes() if result.exists() else b""


def _ambient() -> dict[str, str]:
    """The user's logins. cosign reads any flag from COSIGN_FLAG, and looks on PATH for plugins."""
    env = {name: text for name, text in os.environ.items() if not name.startswith("COSIGN_")}
    for name in env.keys() & _NAMING_FILES:  # cosign runs in another directory
        env[name] = os.pathsep.join(
            str(Path(p).absolute()) for p in env[name].split(os.pathsep) if p
        )
    return env | {"PATH": os.pathsep.join(_own_folders())}


def _own_folders() -> list[str]:
    """PATH without what a package may have put there: its tools, and the working directory."""
    tools, stores = os.environ.get("DUNNAGE_TOOLS"), (host.home_folder(), host.cache_folder())

    def is_own(folder: str) -> bool:
        places = (Path(folder).resolve(), Path(folder, "cosign").resolve())
        is_bundled = any(
            each.is_relative_to(store.resolve()) for each in places for store in stores
        )
        return Path(folder).is_absolute() and folder != tools and not is_bundled

    return list(filter(is_own, os.get_exec_path()))

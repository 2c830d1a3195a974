"""Checks detached OpenPGP signatures with GnuPG's `gpgv`.

Like the engines, it accepts a key that has expired or was renewed since it signed. Sequoia does
not, and would refuse what HashiCorp signed before it renewed its key.
"""

from __future__ import annotations

import base64
import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dunnage import host
from dunnage.errors import DunnageError, Interrupted
from dunnage.process.capture import capture
from dunnage.sources.conda_programs import fetch_from_conda
from dunnage.sources.fetcher import Fetcher

_ARMOR = re.compile(r"-----BEGIN PGP PUBLIC KEY BLOCK-----(.*?)-----END PGP", re.DOTALL)
_FAULTS = {
    "BADSIG": "The signature is of other content.",
    "REVKEYSIG": "The key that signed it has been revoked.",
    "NO_PUBKEY": "It is signed by another key, with the id {}.",
}


def signature_fault(
    document: bytes,
    signature: bytes,
    keys: Iterable[str],
    fetcher: Fetcher,
    *,
    fingerprint: str = "",
) -> str | None:
    """Say why none of the ASCII-armored `keys` signed `document`. Return None if one did.

    With `fingerprint`, only that key or one of its subkeys counts.
    """
    program = fetcher.once("gpgv", lambda: _find_gpgv(fetcher))
    files = {"keys.gpg": b"".join(map(_packets, keys)), "signature": signature, "signed": document}
    with tempfile.TemporaryDirectory(dir=fetcher.scratch) as folder:
        for name, data in files.items():
            Path(folder, name).write_bytes(data)
        # With a home of its own, it knows none of the user's keys.
        command = [str(program), "--homedir=.", "--status-fd=1", "--keyring=./keys.gpg"]
        done = capture([*command, "signature", "signed"], env=os.environ, cwd=Path(folder))
    lines = re.findall(r"(?m)^\[GNUPG:\] (\w+) ?(.*)", done.stdout.decode(errors="replace"))
    statuses = dict(lines)
    # Not the exit code, which is a failure if the file has another signer's signature too.
    if "VALIDSIG" in statuses and not statuses.keys() & {"BADSIG", "REVKEYSIG"}:
        signers = [text.split()[-1] for name, text in lines if name == "VALIDSIG"]
        if not fingerprint or fingerprint in signers:
            return None
        return f"It is signed by another key, with the fingerprint {signers[0]}."
    faults = (text.format(statuses[name]) for name, text in _FAULTS.items() if name in statuses)
    return next(faults, f"It has no signature that can be checked.\n{done.stderr}".strip())


def _packets(armored: str) -> bytes:
    """Decode a key for gpgv, which reads only binary keyrings. A damaged key is left out."""
    packets = b""
    for block in _ARMOR.findall(armored):
        lines = (line.strip() for line in block.splitlines())
        with suppress(ValueError):  # headers have a colon, and the checksum starts with =
            packets += base64.b64decode(
                "".join(
                    line for line in lines if ":" not in line and not re.fullmatch("=.{4}", line)
                )
            )
    return packets


def _find_gpgv(fetcher: Fetcher) -> Path:
    """Take this machine's, or else conda-forge's. It is neither packed nor locked."""
    if found := shutil.which("gpgv") or shutil.which("gpgv", path=os.defpath):
        return Path(found).absolute()
    unlocked = Fetcher(cache=fetcher.cache, scratch=fetcher.scratch, emit=fetcher.emit)
    try:
        bundle = fetch_from_conda(
            "gnupg", "tool", "gpgv", "gpgv", host.this_platform(), unlocked, needs_data=False
        )
    except Interrupted:
        raise
    except DunnageError as error:
        raise DunnageError(
            "checking a signature needs gpgv, which is not on PATH and cannot be fetched",
            detail=error.problems[0].summary,
            remedy="Install GnuPG.",
        ) from error
    return fetcher.content.folder(bundle.files, bundle.links) / bundle.executable

"""Which config says who must have signed a package, and gives `package.verify`.

Zarf reads only the first config file that it finds. A machine's demand for signatures holds
whichever that is, because the working directory may come on the same media as the package.
"""

from __future__ import annotations

import difflib
from dataclasses import replace
from pathlib import Path

from dunnage import host
from dunnage.cli import flag_parsers
from dunnage.cli.config_file import ConfigSetting, ZarfConfig
from dunnage.cli.keyless_flags import CONFIG_KEYS, IDENTITIES
from dunnage.errors import DunnageError, Problem

PUBLIC_KEY, VERIFY = "package.public_key", "package.verify"
SIGNERS = (PUBLIC_KEY, *(key for key, name in CONFIG_KEYS.items() if name in IDENTITIES))
_TRUST = (PUBLIC_KEY, VERIFY, *CONFIG_KEYS)
_FILES = (PUBLIC_KEY, "package.trusted_root")


def with_machine_trust(config: ZarfConfig, machine: ZarfConfig) -> ZarfConfig:
    """`config`, with all those keys taken from the machine's file if that demands signatures."""
    mode = mode_of(machine.settings.get(VERIFY))
    has_key = any(each.value for name, each in machine.settings.items() if name in SIGNERS)
    if not machine.file or mode == "never" or (mode in ("", "if-possible") and not has_key):
        return config
    settings = {k: v for k, v in config.settings.items() if k not in _TRUST}
    for name, each in machine.settings.items():
        if name in _TRUST:
            settings[name] = _beside(machine.file, each) if name in _FILES and each.value else each
    ignored = tuple(
        Problem(
            f"{name} is ignored, because {machine.file} demands signatures on this machine",
            remedy="Only --key and --verify override that file.",
            location=own.origin,
            severity="warning",
        )
        for name in _TRUST
        if (own := config.settings.get(name)) and own.value
        if name not in machine.settings or own.value != machine.settings[name].value
        if not (name == VERIFY and mode_of(own) == "always")
    )
    if mode in ("", "if-possible") and mode_of(config.settings.get(VERIFY)) == "always":
        settings[VERIFY] = config.settings[VERIFY]  # it may ask for more
    return replace(config, settings=settings, warnings=(*config.warnings, *ignored))


def mode_of(setting: ConfigSetting | None) -> str:
    """The mode that a `package.verify` names, or nothing. An invalid one is returned as it is."""
    text = str(setting.value).lower() if setting else ""
    return flag_parsers.VERIFY_MODES.get(text, text)


def refuse_misspelt(key: str, setting: ConfigSetting) -> None:
    """Refuse an unknown key that looks like one of those, as it would leave checking off."""
    names = {each.rpartition(".")[2]: each for each in (*SIGNERS, VERIFY)}
    for close in difflib.get_close_matches(key.rpartition(".")[2], names, n=1, cutoff=0.8):
        raise DunnageError(
            f"the config key {key} is unknown, so no signature would be checked by it",
            remedy=f"Did you mean {names[close]}? If not, remove it.",
            location=setting.origin,
        )


def _beside(file: Path, key: ConfigSetting) -> ConfigSetting:
    """A relative path starts at the config file, or the working directory would supply the key."""
    if not isinstance(key.value, str) or "://" in key.value or "-----BEGIN" in key.value:
        return key
    return replace(key, value=str(file.parent / host.typed_path(key.value)))

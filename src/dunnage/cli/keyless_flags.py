"""Zarf's flags and config keys for keyless signatures. Together they become the option `key`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import click

from dunnage.cli.flag_types import SWITCHED_OFF, Decorator, not_empty, together
from dunnage.errors import DunnageError

_TYPED = "dunnage.keyless"
# Each field of `KeylessSigner`, with its flag, placeholder and help. A switch has no placeholder.
_FLAGS = {
    "identity": (
        "--certificate-identity", "NAME",
        "In place of --key: refuse a package that has no keyless signature by this email address "
        "or URI. It needs an issuer, --trusted-root and cosign, and uses no network.",
    ),
    "identity_regexp": ("--certificate-identity-regexp", "REGEX", "The same, as a pattern."),
    "issuer": ("--certificate-oidc-issuer", "URL", "The issuer that vouched for that identity."),
    "issuer_regexp": ("--certificate-oidc-issuer-regexp", "REGEX", "The same, as a pattern."),
    "trusted_root": ("--trusted-root", "FILE", "The Sigstore trusted root for that signature."),
    "insecure_ignore_tlog": (
        "--insecure-ignore-tlog", "", "Accept one that has no proof from a transparency log."
    ),
    "use_signed_timestamps": ("--use-signed-timestamps", "", "Require a signed timestamp in it."),
}  # fmt: skip
CONFIG_KEYS = {f"package.{flag[2:].replace('-', '_')}": name for name, (flag, *_) in _FLAGS.items()}
"""The field that each config key sets."""
SWITCHES = {name for name, (_, placeholder, _) in _FLAGS.items() if not placeholder}
IDENTITIES = {"identity", "identity_regexp"}
_ISSUERS = {"issuer", "issuer_regexp"}


def _flag(name: str, flag: str, placeholder: str, help: str) -> Decorator:
    def note(context: click.Context, option: click.Parameter, given: Any) -> None:
        if not_empty(context, option, given) or option.name in context.meta.get(SWITCHED_OFF, ()):
            context.meta.setdefault(_TYPED, {})[name] = given

    form: dict[str, Any] = {"metavar": placeholder} if placeholder else {"is_flag": True}
    return click.option(flag, is_eager=True, expose_value=False, callback=note, help=help, **form)


flags = together(*(_flag(name, *each) for name, each in _FLAGS.items()))


def key_or_signer(context: click.Context, option: click.Parameter, key: str | None) -> Any:
    """The callback of --key. An identity takes its place here, so no command can overlook one."""
    typed = context.meta.get(_TYPED, {})
    if not_empty(context, option, key) or not typed.keys() & IDENTITIES:
        return key
    from dunnage.archive.keyless import KeylessSigner

    context.set_parameter_source("key", click.core.ParameterSource.COMMANDLINE)
    return KeylessSigner(**typed)


def with_config(key: Any, configured: Mapping[str, Any]) -> Any:
    """The option `key`, once the config's keyless settings are laid under the flags."""
    context = click.get_current_context(silent=True)
    typed = context.meta.get(_TYPED, {}) if context else {}
    replaced = {name for pair in (IDENTITIES, _ISSUERS) if pair & typed.keys() for name in pair}
    fields = {name: each for name, each in configured.items() if name not in replaced} | typed
    if not fields.keys() & IDENTITIES:
        _refuse_unchecked(typed)
        return key
    if isinstance(key, str):
        raise DunnageError(
            "a public key and a certificate identity contradict each other",
            remedy="Give one of them, by flag or in the config.",
        )
    from dunnage.archive.keyless import KeylessSigner

    return KeylessSigner(**fields)


def _refuse_unchecked(typed: Mapping[str, Any]) -> None:
    """Refuse a flag that asks for a check which would not be made."""
    asking = {"insecure_ignore_tlog": False, "use_signed_timestamps": True}
    for name, given in typed.items():
        if asking.get(name, given) == given:
            raise DunnageError(
                f"{_FLAGS[name][0]} is for keyless signatures, and no identity was given",
                remedy="Add --certificate-identity, or leave it out.",
            )

"""The `aws` and `awscc` providers, whose rules are those of aws-sdk-go-base."""

from __future__ import annotations

import base64
import re

from dunnage.kinds.terraform.guard.configuration import Configuration, Place, SettingValue, read_ini

_ROLE = re.compile(r"arn:[\w-]+:iam::(\d{12}):")
_KEY_WITH_ACCOUNT = re.compile(r"A[KS]IA([Q-Z2-7][A-Z2-7]{15})")


def place_of(config: Configuration) -> Place:
    named = config.setting("profile", "AWS_PROFILE", "AWS_DEFAULT_PROFILE")
    profile = _profile(config, named.text if named else "default")
    if profile and not named:
        named = SettingValue("default", next(iter(profile.values())).source)
    unknown = named if named and not named.known else None
    place = _identity(config, named, profile)
    if role := config.written("assume_role.role_arn"):
        place = {"account": _account_of_role(role)}
    allowed, account = config.written("allowed_account_ids"), place.get("account")
    if allowed and allowed.items:
        ids = [str(each).zfill(12) for each in allowed.items]
        if account and account.passed and account.text not in ids:
            why = f"It is for the account {account.text}, and the block allows {', '.join(ids)}."
            config.refuse(account, allowed, why)
        if len(ids) == 1 and not (account and account.known):
            place["account"] = allowed.giving(ids[0])  # the provider refuses any other
    region = config.setting("region", "AWS_REGION", "AWS_DEFAULT_REGION")
    endpoint = _endpoint(config) or profile.get("endpoint_url")
    return place | {"region": region or profile.get("region") or unknown, "endpoint": endpoint}


def _identity(
    config: Configuration, named: SettingValue | None, profile: dict[str, SettingValue]
) -> Place:
    """Whose credentials the provider starts from."""
    if key := config.written("access_key"):
        return {"account": _account_of_key(key)}
    if role := config.written("assume_role_with_web_identity.role_arn"):
        return {"account": _account_of_role(role)}
    key, written = config.passed("AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY"), config.written("profile")
    if key and written and config.type == "aws" and (config.major_version or 4) < 4:
        why = "Before version 4, the provider prefers keys in the environment to its `profile`."
        config.refuse(key, written, why)
    if key and not written:
        return {"account": _account_of_key(key) or config.passed("AWS_ACCOUNT_ID")}
    role = config.passed("AWS_ROLE_ARN")
    if role and config.passed("AWS_WEB_IDENTITY_TOKEN_FILE") and not written:
        return {"account": _account_of_role(role)}
    if role := profile.get("role_arn"):
        account = _account_of_role(role)
    else:
        account = _account_of_key(profile.get("aws_access_key_id"))
        account = account or profile.get("sso_account_id") or profile.get("aws_account_id")
    return {"account": account, "profile": named}


def _profile(config: Configuration, name: str) -> dict[str, SettingValue]:
    """The profile's settings. Later files win, and credentials files come last."""
    found: dict[str, SettingValue] = {}
    for kind, variable in (
        ("config", "AWS_CONFIG_FILE"),
        ("credentials", "AWS_SHARED_CREDENTIALS_FILE"),
    ):
        given = config.written(f"shared_{kind}_files", f"shared_{kind}_file")
        given = given or config.passed(variable) or SettingValue(f"~/.aws/{kind}", "")
        titles = [name] if kind == "credentials" or name == "default" else []
        titles += [f"profile {name}"] if kind == "config" else []
        for path in (config.path(str(each)) for each in given.items or [given.text]):
            sections = read_ini(path)
            for title in titles:
                settings = sections.get(title, {}).items()
                found |= {
                    key: SettingValue(value, config.shown(path)) for key, value in settings if value
                }
    return found


def _endpoint(config: Configuration) -> SettingValue | None:
    """One address stands for all: that of STS, which knows the account, or else the first."""
    services = sorted(name for name in config.settings if name.partition(".")[0] == "endpoints")
    if written := config.written("endpoints.sts", *(each for each in services if "." in each)):
        return written
    if config.environment.get("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "").lower() == "true":
        return None
    variables = sorted(name for name in config.environment if name.startswith("AWS_ENDPOINT_URL"))
    return config.passed("AWS_ENDPOINT_URL_STS", *variables)


def _account_of_role(role: SettingValue) -> SettingValue | None:
    found = _ROLE.match(role.text)
    return role.giving(found and found[1])


def _account_of_key(key: SettingValue | None) -> SettingValue | None:
    """Key ids issued since 2019 spell their account: a set bit, and then 40 bits of its number."""
    if key is None:
        return None
    found = _KEY_WITH_ACCOUNT.fullmatch(key.text)
    number = int.from_bytes(base64.b32decode(found[1])[:6]) >> 7 & (1 << 40) - 1 if found else 0
    return key.giving(0 < number < 10**12 and f"{number:012}")

"""The `aws` and `awscc` providers, whose rules are those of aws-sdk-go-base."""

from __future__ import annotations

import base64
import re

from dunnage.kinds.terraform.guard.aws_config import Profile, Section, read_profile
from dunnage.kinds.terraform.guard.configuration import Configuration, Place, SettingValue

_ROLE = re.compile(r"arn:[\w-]+:iam::(\d{12}):")
_KEY_WITH_ACCOUNT = re.compile(r"A[KS]IA([Q-Z2-7][A-Z2-7]{15})")
_SERVICES = "[services]"
_OLDER_ENDPOINT_VARIABLES = tuple(
    f"{prefix}AWS_{service}_ENDPOINT"
    for service in ("STS", "DYNAMODB", "IAM", "S3")
    for prefix in ("TF_", "")
)
_GIVE_CREDENTIALS = {
    *("aws_secret_access_key", "credential_process", "credential_source", "source_profile"),
    *("sso_session", "sso_start_url", "web_identity_token_file", "login_session"),
}


def place_of(config: Configuration) -> Place:
    named = config.setting("profile", "AWS_PROFILE", "AWS_DEFAULT_PROFILE")
    found = read_profile(config, named.text if named else "default")
    profile = found.settings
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
    endpoint = _endpoint(config, found)
    return place | {"region": region or profile.get("region") or unknown, "endpoint": endpoint}


def _identity(config: Configuration, named: SettingValue | None, profile: Section) -> Place:
    """Whose credentials the provider starts from."""
    if role := config.written("assume_role_with_web_identity.role_arn"):
        return {"account": _account_of_role(role)}
    if key := config.written("access_key"):
        return {"account": _account_of_key(key)}
    key, written = config.passed("AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY"), config.written("profile")
    if not config.passed("AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY") and (
        _GIVE_CREDENTIALS & profile.keys()
    ):
        key = None  # the SDK passes over half a key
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
    elif key := profile.get("aws_access_key_id"):
        account = _account_of_key(key) or profile.get("aws_account_id")
    else:
        account = profile.get("sso_account_id") or profile.get("aws_account_id")
    return {"account": account, "profile": named}


def _endpoint(config: Configuration, profile: Profile) -> SettingValue | None:
    """One address stands for all: that of STS, which knows the account, or else the first."""
    services = sorted(name for name in config.settings if name.partition(".")[0] == "endpoints")
    if written := config.written("endpoints.sts", *(each for each in services if "." in each)):
        return written
    older = config.passed(*_OLDER_ENDPOINT_VARIABLES)  # the provider's own, and never ignored
    ignore = config.passed("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")
    ignore = ignore or profile.settings.get("ignore_configured_endpoint_urls")
    if ignore and ignore.text.lower() == "true":
        return older
    variables = sorted(name for name in config.environment if name.startswith("AWS_ENDPOINT_URL"))
    of_services = {
        name: SettingValue(each.value, f"{each.source} {_SERVICES}")
        for name, each in sorted(profile.services.items())
        if name.endswith(".endpoint_url") and each.text
    }
    return (
        config.passed("AWS_ENDPOINT_URL_STS", *variables)
        or of_services.get("sts.endpoint_url")
        or profile.settings.get("endpoint_url")
        or next(iter(of_services.values()), older)
    )


def is_newly_read(source: str) -> bool:
    """Whether an endpoint comes from a place that the first release did not read."""
    return source.endswith(_SERVICES) or source in _OLDER_ENDPOINT_VARIABLES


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

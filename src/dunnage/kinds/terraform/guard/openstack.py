"""The `openstack` provider, whose rules are those of gophercloud's clientconfig.

A named cloud replaces all that the block says about logging in, and variables fill what the cloud
leaves out. A project's id beats its name, wherever each comes from.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from dunnage.errors import Problem
from dunnage.kinds.terraform.guard.configuration import (
    Configuration,
    Place,
    SettingValue,
    dig,
    read_yaml,
)
from dunnage.system import native

# By the name in clouds.yaml: the block's name for it, and the variables that the block falls to.
_LOGIN = {
    "project_id": ("tenant_id", "OS_TENANT_ID", "OS_PROJECT_ID"),
    "project_name": ("tenant_name", "OS_TENANT_NAME", "OS_PROJECT_NAME"),
    **{
        name: (name, f"OS_{name.upper()}")
        for name in (
            *("auth_url", "project_domain_id", "project_domain_name", "domain_id", "domain_name"),
            *("application_credential_id", "application_credential_name"),
        )
    },
}
_Login = dict[str, SettingValue | None]


def place_of(config: Configuration) -> Place:
    cloud = config.setting("cloud", "OS_CLOUD")
    region = config.setting("region", "OS_REGION_NAME")
    if cloud is None:
        login = {name: config.setting(*names) for name, names in _LOGIN.items()}
    else:
        _check_cloud(config, cloud)
        if not cloud.known:
            return {"project": cloud, "region": region or cloud, "endpoint": cloud}
        entry = _entry(config, cloud)
        region = region or entry.get("region_name")
        # Here the variables rank the other way round.
        login = {name: entry.get(name) or config.passed(*_LOGIN[name][:0:-1]) for name in _LOGIN}
    _check_login(config, login)
    place = {"project": login["project_id"], "project name": login["project_name"]}
    if login["application_credential_id"] or login["application_credential_name"]:
        place = {}  # the credential has its own, which only Keystone knows
    elif (given := place["project"]) and (name := place["project name"]):
        if given.passed != name.passed:
            del place["project name"]  # it is not used, and may be another project's
    elif place["project name"]:
        domains = ("project_domain_id", "project_domain_name", "domain_id", "domain_name")
        place["domain"] = next(filter(None, map(login.get, domains)), None)
    elif not place["project"] and login["auth_url"]:
        place["project name"] = SettingValue("(the user's default)", "no setting")
    url = login["auth_url"]
    endpoint = url and url.giving(re.sub(r"(/v3|/v2\.0)?/*$", "", url.text))
    return place | {"cloud": cloud, "region": region, "endpoint": endpoint}


def _check_cloud(config: Configuration, cloud: SettingValue) -> None:
    ignored = config.written("tenant_id", "tenant_name", "auth_url")
    variable = config.passed("OS_CLOUD")
    if cloud.passed and ignored:
        entry = _entry(config, cloud)
        project = entry.get("project_id") or entry.get("project_name")
        result = f"the project {project.text}" if project else "the user's default project"
        if not project and (passed := config.passed("OS_PROJECT_ID", "OS_PROJECT_NAME")):
            result = f"the project {passed.text}"
        why = (
            f"With OS_CLOUD={cloud.text}, the provider logs in as clouds.yaml says, and ignores "
            "the block's address, user and project."
        )
        config.refuse(cloud, ignored, why + f" It would work in {result}." * bool(entry))
    elif variable and cloud.known and variable.text != cloud.text:
        why = (
            f"The block names the cloud '{cloud.text}', and OS_CLOUD names '{variable.text}'. "
            "Which of them is used depends on the provider's version."
        )
        config.refuse(variable, cloud, why)
    elif ignored and cloud.known:
        summary = f"{config.address} ignores this setting, because its block also sets `cloud`"
        remedy = "Remove one of the two."
        config.problems.append(Problem(summary, "", remedy, ignored.location, "warning"))


def _check_login(config: Configuration, login: _Login) -> None:
    """For what the block decides, by itself or through the cloud that it names."""
    chosen = {name: told for name, told in login.items() if told and told.location}
    credential = login["application_credential_id"] or login["application_credential_name"]
    project = chosen.get("project_id") or chosen.get("project_name")
    if credential and credential.passed and project:
        why = "An application credential is bound to its own project, so the block's is ignored."
        config.refuse(credential, project, why)
    for thing in ("project",) if login["project_id"] else ("project_domain",):
        variable, name = login[f"{thing}_id"], chosen.get(f"{thing}_name")
        if not (variable and variable.passed and name):
            continue
        # An openrc file for the same project sets both the id and the name.
        agreeing = config.passed(*_LOGIN[f"{thing}_name"][1:])
        is_default = variable.text == name.text.lower() == "default"
        if not (is_default or (agreeing and agreeing.text == name.text)):
            what = thing.replace("_", " ")
            why = f"The block selects the {what} by name, and the id {variable.text} beats a name."
            config.refuse(variable, name, why)


def _entry(config: Configuration, cloud: SettingValue) -> dict[str, SettingValue]:
    """secure.yaml lies over clouds.yaml, and that over the public profile that it names."""
    own, secure = _find(config, "clouds"), _find(config, "secure")
    layers = [(path, dig(read_yaml(path), "clouds", cloud.text)) for path in (own, secure) if path]
    profile = layers and (dig(layers[0][1], "profile") or dig(layers[0][1], "cloud"))
    if isinstance(profile, str) and (public := _find(config, "clouds-public")):
        layers.insert(0, (public, dig(read_yaml(public), "public-clouds", profile)))
    found = {}
    for path, entry in layers:
        values = {name: dig(entry, "auth", name) for name in _LOGIN}
        for name, value in (values | {"region_name": dig(entry, "region_name")}).items():
            if value and isinstance(value, str):
                found[name] = SettingValue(value, config.shown(path), cloud.location)
    return found


def _find(config: Configuration, stem: str) -> Path | None:
    named = config.passed("OS_CLIENT_CONFIG_FILE") if stem == "clouds" else None
    folders = [config.root, Path("/etc/openstack"), config.path("~/.config/openstack")]
    with suppress(KeyError):  # the provider asks for the account's home, whatever HOME says
        folders.insert(1, native.account_home() / ".config/openstack")
    paths = [config.path(named.text)] if named else []
    paths += (folder / f"{stem}.{suffix}" for suffix in ("yaml", "yml") for folder in folders)
    return next(filter(os.path.isfile, paths), None)

"""What Zarf's config keys mean. A flag wins, then the environment, and then the file."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator
from typing import Any

from dunnage import limits
from dunnage.cli import flag_parsers, keyless_flags
from dunnage.cli.config_file import ConfigSetting, ZarfConfig, read_config, read_machine_config
from dunnage.cli.config_trust import SIGNERS, VERIFY, mode_of, refuse_misspelt, with_machine_trust
from dunnage.definition.locate import is_definition
from dunnage.definition.unsupported import UNSUPPORTED, refusal
from dunnage.definition.values import merge_values
from dunnage.errors import DunnageError, Problem, suggest


def _text(value: Any) -> str:
    if isinstance(value, dict | list):
        raise ValueError("it must be a single value")
    return str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)


def _switch(value: Any) -> bool:
    return flag_parsers.boolean(_text(value))


def _verification(value: Any) -> str:
    return flag_parsers.verification(_text(value))


def _count(value: Any) -> int:
    if not (_text(value).isascii() and _text(value).isdigit()):
        raise ValueError("it must be a whole number")
    return int(value)


def _port(value: Any) -> str:
    """Zarf's generated file has 0 for the default."""
    return str(_count(value) or "")


def _duration(value: Any) -> float:
    # `zarf dev generate-config` may write it as Go counts time.
    if type(value) is int and 10**9 <= value < 2**63:
        return value / 10**9
    return flag_parsers.duration(_text(value))


def _list(value: Any) -> list[str]:
    items = map(_text, value) if isinstance(value, list) else _text(value).split(",")
    return [item.strip() for item in items if item.strip()]


def _mapping(value: Any) -> dict[str, str]:
    if isinstance(value, str) and value.lstrip().startswith("{"):
        try:
            value = limits.load_json(value, "a setting of Zarf's", limits.MAX_DEPTH)
        except ValueError:
            raise ValueError("it is not valid JSON") from None
    if not isinstance(value, dict):
        raise ValueError('it must be a mapping, which in the environment is {"KEY": "VALUE"}')
    return {key: _text(each) for key, each in value.items()}


def _variables(value: Any) -> dict[str, str]:
    return {key.upper(): text for key, text in _mapping(value).items()}


def _values(value: Any) -> dict[str, Any]:
    return flag_parsers.typed_values(_mapping(value))


def _overrides(value: Any) -> dict[str, str]:
    return dict(map(flag_parsers.pair, _list(value)))


def _runner(value: Any) -> Any:
    from pydantic import ValidationError

    from dunnage.definition.pods import PodSettings

    if value in ("pod", "local"):
        return value
    if not isinstance(value, dict):
        raise ValueError("it must be pod, local, or a block of the pods' settings")
    try:
        return PodSettings.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        unknown = first["type"] == "extra_forbidden"
        why = "there is no such key" if unknown else first["msg"].removeprefix("Value error, ")
        raise ValueError(f"{'.'.join(map(str, first['loc']))}: {why}") from None


# Each key's option, how to read it, and the jobs that it counts for.
_KEYS: dict[str, tuple[str, Callable[[Any], Any], str]] = {
    "architecture": ("architecture", _text, "build registry init"),
    "runner": ("default_runner", _runner, "any"),
    "tmp_dir": ("tmpdir", _text, "any"),
    "plain_http": ("plain_http", _switch, "any"),
    "insecure_skip_tls_verify": ("insecure_skip_tls_verify", _switch, "any"),
    "package.create.set": ("templates", _variables, "build"),
    "package.create.flavor": ("flavor", _text, "build"),
    "package.create.registry_override": ("registry_overrides", _overrides, "build"),
    "package.create.output_directory": ("output", _text, "create"),
    "package.create.output": ("output", _text, "create"),
    "package.create.max_package_size": ("max_package_size", _count, "create"),
    "package.create.differential": ("differential", _text, "create"),
    "package.pull.output_directory": ("output", _text, "pull"),
    "package.create.skip_sbom": ("skip_sbom", _switch, "create"),
    "package.create.sbom_output": ("sbom_output", _text, "create"),
    "package.create.signing_key": ("signing_key", _text, "create"),
    "package.create.signing_key_password": ("password", _text, "create"),
    "package.publish.signing_key": ("signing_key", _text, "publish"),
    "package.publish.signing_key_password": ("password", _text, "publish"),
    "package.sign.signing_key": ("signing_key", _text, "sign"),
    "package.sign.signing_key_password": ("password", _text, "sign"),
    "package.sign.output": ("output", _text, "sign"),
    "package.sign.overwrite": ("overwrite", _switch, "sign"),
    "package.public_key": ("key", _text, "trusted"),
    "package.verify": ("verification", _verification, "trusted"),
    "package.deploy.set": ("variables", _variables, "deploy render"),
    "package.deploy.values": ("values", _list, "deploy render"),
    "package.deploy.set_values": ("set_values", _values, "deploy render"),
    "package.remove.set_values": ("set_values", _values, "remove"),
    "package.deploy.components": ("components", _list, "deploy remove mirror"),
    "package.deploy.namespace": ("namespace", _text, "deploy remove"),
    "package.deploy.timeout": ("timeout", _duration, "deploy init"),
    "package.deploy.retries": ("retries", _count, "deploy init mirror"),
    "package.deploy.shasum": ("shasum", _text, "deployed-archive"),
    "package.deploy.connected": ("connected", _switch, "deploy"),
    "package.deploy.layer_stores": ("layer_stores", _mapping, "deploy"),
    "package.deploy.move_in": ("move_in", _switch, "deploy"),
    "dev.deploy.connected": ("connected", _switch, "dev"),
    "dev.deploy.no_yolo": ("no_yolo", _switch, "dev"),
    "init.components": ("components", _list, "init"),
    "init.storage_class": ("storage_class", _text, "init"),
    "init.agent.mutation_policy": ("agent_mutation_policy", _text, "init"),
    "init.registry.nodeport": ("registry_port", _port, "init"),
    "init.registry.port": ("registry_port", _port, "init"),
    "init.registry.secret": ("registry_secret", _text, "init"),
    **{
        f"init.{server}.{key}": (f"{server}_{key}", _text, "init mirror")
        for server in ("registry", "git")
        for key in ("url", "push_username", "push_password", "pull_username", "pull_password")
    },
}  # fmt: skip
_LOOKS = {
    "log_level": ("--log-level", _text),
    "log_format": ("--log-format", _text),
    "no_color": ("--no-color", _switch),
    "no_progress": ("--no-progress", _switch),
}
_MAPPINGS = (
    "package.create.set", "package.deploy.set", "package.deploy.set_values",
    "package.remove.set_values", "package.deploy.layer_stores",
)  # fmt: skip
# These change no result, or belong to commands that dunnage refuses.
_IMMATERIAL = (
    "cache", "zarf_cache", "no_log_file", "features", "dev.template",
    "package.create.with_build_machine_info",
    "package.oci_concurrency",
    "package.publish", "package.pull", "package.sign",
)  # fmt: skip
_KNOWN = {*_KEYS, *_LOOKS, *_IMMATERIAL, *keyless_flags.CONFIG_KEYS}
_KNOWN |= {key for key in UNSUPPORTED if "." in key}
_OF_ZARFS_INIT = ("REGISTRY_PVC_", "REGISTRY_HPA_", "REGISTRY_EX", "GIT_SERVER_")
_OFF = ("", "0", "false", "never", "if-possible", "{}", "[]")


def load(*, checks_signatures: bool = False) -> ZarfConfig:
    """Read the config. For a command that `checks_signatures`, the machine's demand is added."""
    config = read_config(_MAPPINGS)
    if not checks_signatures:
        return config
    machine = read_machine_config(_MAPPINGS)
    for each in (config, machine):
        for key in _unknown(each):
            refuse_misspelt(key, each.settings[key])
    return with_machine_trust(config, machine)


def display_flags(config: ZarfConfig) -> dict[str, Any]:
    """Return the config's display settings, as the global flags that they stand for."""
    found = {flag: _read(config, key, parse) for key, (flag, parse) in _LOOKS.items()}
    return {flag: value for flag, value in found.items() if value is not None}


def apply(
    config: ZarfConfig, jobs: Collection[str], options: dict[str, Any], given: Collection[str]
) -> None:
    """Fill in `options`, of which those in `given` came from flags."""
    jobs = {"any", *jobs}
    if options.get("source") is not None:
        jobs.add("build" if is_definition(options["source"]) else "archive")
        if options["source"].startswith("oci://"):
            jobs.add("registry")
    if {"deploy", "archive"} <= jobs:
        jobs.add("deployed-archive")
    removes_built = "remove" in jobs and not is_definition(options["name"])
    runs_package = "var_files" in options and options.get("package")  # `exec`, with new code
    if removes_built or runs_package or ("archive" in jobs and "sign" not in jobs):
        jobs.add("trusted")
    if {"deploy", "build"} <= jobs and _covers_folders(config):
        jobs.add("trusted")
    if (folder := options.get("package")) and is_definition(folder) and _covers_folders(config):
        raise DunnageError(
            f"{folder} is a definition, so it has no signature to check",
            detail="Building it would run its code, and package.verify demands a signature.",
            remedy="Give --package the archive that was deployed.",
        )
    deploys = "deploy" in jobs
    if options.get("plan_file"):
        jobs.discard("deploy")  # the plan holds what these keys said when it was made
    _refuse_unsupported(config, jobs)
    for key, (option, parse, counts_for) in _KEYS.items():
        if option not in options or jobs.isdisjoint(counts_for.split()):
            continue
        if key == "package.deploy.connected" and "dev" in jobs:
            continue
        if (value := _read(config, key, parse)) in (None, ""):
            continue
        if key == "package.verify" and "key" in given:
            continue  # a file must not switch off the check that a flag asks for
        if key == "package.verify" and _would_unset_key(config):
            continue
        if option == "set_values":
            options[option] = merge_values(value, options[option])
        elif option == "layer_stores":
            options[option] = value | options[option]
        elif key in _MAPPINGS:
            options[option] = value | _variables(options[option])
        elif option not in given:
            options[option] = value
    if "key" in options:
        keyless = _keyless(config, options["key"], "key" in given) if "trusted" in jobs else {}
        options["key"] = keyless_flags.with_config(options["key"], keyless)
    # Only a flag sets aside the key that a deployment remembers.
    decisive = "verification" if options.get("verification") == "never" else "key"
    if deploys and options.get(decisive) and decisive not in given:
        options["keep_key"] = True


def unknown_keys(config: ZarfConfig) -> Iterator[Problem]:
    for key in _unknown(config):
        remedy = suggest(key, _KNOWN, noun="keys")
        yield Problem(
            f"the config key {key} means nothing to Zarf or to dunnage",
            remedy=remedy if remedy.startswith("Did") else "Remove it.",
            location=config.settings[key].origin,
            severity="warning",
        )


def _unknown(config: ZarfConfig) -> Iterator[str]:
    return (k for k in config.settings if not any(f"{k}.".startswith(f"{e}.") for e in _KNOWN))


def _keyless(config: ZarfConfig, key: Any, is_typed: bool) -> dict[str, Any]:
    """The keyless settings. A project's file must not weaken the check that a flag asks for."""
    if is_typed and isinstance(key, str):
        return {}
    is_asked = is_typed or _environment_names_signer()
    found = {
        name: _read(config, each, _switch if name in keyless_flags.SWITCHES else _text)
        for each, name in keyless_flags.CONFIG_KEYS.items()
        if not (is_asked and _is_projects(config, config.get(each)))
    }
    return {name: value for name, value in found.items() if value not in (None, "")}


def _is_projects(config: ZarfConfig, setting: ConfigSetting | None) -> bool:
    """Whether a setting comes from the config file in the working directory."""
    in_project = config.file and not config.file.parent.parts and not os.environ.get("ZARF_CONFIG")
    return bool(in_project and setting and setting.origin.file == str(config.file))


def _covers_folders(config: ZarfConfig) -> bool:
    """Whether `verify = 'always'` is the machine's. A project's own leaves its directory alone."""
    setting = config.get(VERIFY)
    return mode_of(setting) == "always" and not _is_projects(config, setting)


def _would_unset_key(config: ZarfConfig) -> bool:
    """Whether a file's `verify = 'never'` stands against a key from the environment."""
    from_file = not os.environ.get("ZARF_PACKAGE_VERIFY") and mode_of(config.get(VERIFY)) == "never"
    return from_file and _environment_names_signer()


def _environment_names_signer() -> bool:
    return any(map(ZarfConfig().get, SIGNERS))


def _read(config: ZarfConfig, key: str, parse: Callable[[Any], Any]) -> Any:
    if (setting := config.get(key)) is None or setting.value == "":
        return None
    try:
        return parse(setting.value)
    except ValueError as error:
        raise DunnageError(
            f"{key} is not valid: {error}", remedy="Correct or remove it.", location=setting.origin
        ) from None


def _refuse_unsupported(config: ZarfConfig, jobs: Collection[str]) -> None:
    for key in (each for each in UNSUPPORTED if each.startswith(("package.", "init."))):
        job = key.removeprefix("package.").partition(".")[0]
        if job in jobs and (setting := config.get(key)) and str(setting.value).lower() not in _OFF:
            raise refusal(key, setting.origin)
    if "init" in jobs and (variables := config.get("package.deploy.set")):
        names = _read(config, "package.deploy.set", _variables) or ()
        if any(name.startswith(_OF_ZARFS_INIT) for name in names):
            raise refusal("the variables of Zarf's init package", variables.origin)

"""`dunnage init`, with Zarf's flags."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import dunnage
from dunnage.cli import flags
from dunnage.cli.decorators import on_terminal_for
from dunnage.cli.flag_types import Decorator, accepted, switch, together, zarf_listing
from dunnage.definition.unsupported import refusal
from dunnage.errors import DunnageError, suggest

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal

_HIDDEN = "The push user's password. Others can see a flag, so prefer ZARF_INIT_{}."
# Each flag's key in an `init` block, its placeholder and its help.
_SETTINGS = {
    "--registry-url": ("registry.url", "HOST", "Use this registry, and install none."),
    "--registry-push-username": ("registry.pushUsername", "NAME", "The user who pushes images."),
    "--registry-push-password": (
        "registry.pushPassword", "PASSWORD", _HIDDEN.format("REGISTRY_PUSH_PASSWORD"),
    ),
    "--registry-pull-username": ("registry.pullUsername", "NAME", "The user who pulls images."),
    "--registry-pull-password": ("registry.pullPassword", "PASSWORD", "The pull user's password."),
    "--registry-secret": ("registry.secret", "TEXT", "What signs the registry's upload addresses."),
    "--registry-port": ("registry.port", "PORT", "The registry's NodePort. The default is 31999."),
    "--registry-size": ("registry.size", "SIZE", "The registry's volume. The default is 20Gi."),
    "--registry-image": ("registry.image", "IMAGE", "The registry's image: a file or a reference."),
    "--git-url": ("git.url", "URL", "Use this git server, and install none."),
    "--git-push-username": ("git.pushUsername", "NAME", "The user who pushes repositories."),
    "--git-push-password": ("git.pushPassword", "PASSWORD", _HIDDEN.format("GIT_PUSH_PASSWORD")),
    "--git-pull-username": ("git.pullUsername", "NAME", "The user who clones repositories."),
    "--git-pull-password": ("git.pullPassword", "PASSWORD", "The pull user's password."),
    "--git-size": ("git.size", "SIZE", "The size of Gitea's volume. The default is 10Gi."),
    "--git-image": ("git.image", "IMAGE", "Gitea's image: a file or a reference."),
    "--image": ("image", "FILE", "The kit image, from `kit --image`. Otherwise it is built."),
    "--storage-class": ("storageClass", "NAME", "The class of volumes, here and in packages."),
    "--agent-mutation-policy": (
        "mutationPolicy", "POLICY", "What the webhook rewrites: all (the default) or labeled.",
    ),
}  # fmt: skip
_ALWAYS = ("zarf-injector", "zarf-seed-registry", "zarf-registry", "zarf-agent")


def setting_flag(flag: str) -> Decorator:
    _, metavar, text = _SETTINGS[flag]
    older = ["--nodeport"] if flag == "--registry-port" else []
    return click.option(flag, *older, metavar=metavar, help=text)


@click.command()
@click.argument("source", metavar="", required=False)
@flags.confirm
@zarf_listing("--components", metavar="git-server", help="Install a Gitea too.")
@together(*map(setting_flag, _SETTINGS))
@click.option(
    "--registry-mode",
    metavar="MODE",
    help="Zarf's name for the sort of registry: nodeport, or external with --registry-url.",
)
@switch("--no-webhook", help="Install no admission webhook, and remove dunnage's.")
@switch("--controller", help="Install the controller too.")
@switch("--update-credentials", help="Replace the recorded login of an external server.")
@flags.timeout
@flags.retries
@accepted("--force-conflicts")
@flags.cluster
@flags.of_an_index
@flags.registry_overrides
@flags.transport
@flags.tmpdir
@flags.as_json
@on_terminal_for("init")
def init(terminal: Terminal, source: str | None, **options: Any) -> None:
    """Prepare a cluster: its registry, git server and webhook."""
    from dunnage.cli.views.text import line

    if source:
        raise refusal("Zarf's init packages")
    settings = _take_settings(options)
    origins = {key: flag for flag, (key, _, _) in _SETTINGS.items()}
    result = dunnage.init(settings, origins=origins, **terminal.listeners(), **options)
    terminal.result(result, lambda: [line(("The cluster is initialised.", "bold green"))])


def _take_settings(options: dict[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "webhook": not options.pop("no_webhook"),
        "controller": options.pop("controller"),
        "updateCredentials": options.pop("update_credentials"),
    }
    for flag, (key, _, _) in _SETTINGS.items():
        if text := options.pop(flag[2:].replace("-", "_")):
            block, _, name = key.rpartition(".")
            (settings.setdefault(block, {}) if block else settings)[name] = text
    components = options.pop("components")
    for name in components:
        if name == "k3s":
            raise refusal("the component k3s")
        if name not in (*_ALWAYS, "git-server", "-git-server", "-k3s"):
            raise DunnageError(
                f"init has no component '{name}' to choose",
                remedy=suggest(name, ["git-server"], noun="components"),
            )
    if "git-server" in components:
        settings.setdefault("git", {})
    elif (git := settings.get("git")) and "url" not in git:
        raise DunnageError(
            "there are settings for a git server, and no git server",
            remedy="Add --components git-server, or --git-url.",
        )
    mode = options.pop("registry_mode")
    if mode == "proxy":
        raise refusal("--registry-mode proxy")
    if mode and mode != ("external" if "url" in settings.get("registry", {}) else "nodeport"):
        raise DunnageError(
            f"--registry-mode {mode} does not fit the other flags",
            remedy="Write external with --registry-url, and nodeport without it.",
        )
    return settings


@click.command()
@click.argument("name", metavar="", required=False)
@flags.confirm
@switch("--remove-components", help="Uninstall every release whose name starts with zarf- too.")
@flags.waiting_time
@flags.cluster
@flags.as_json
@on_terminal_for()
def destroy(terminal: Terminal, name: str | None, **options: Any) -> None:
    """Undo `init`. For a deployment, use `remove`.

    It deletes the namespace zarf with the registry's and Gitea's data, the webhook, the controller
    and all pull Secrets. Deployments and the cluster's stores stay.
    """
    from dunnage.cli.views.text import line
    from dunnage.verbs import destroy as destroying

    if name:
        raise click.UsageError("`destroy` undoes `init`. Use `dunnage remove NAME`.")
    result = destroying.destroy(**terminal.listeners(), **options)
    terminal.result(result, lambda: [line(("The cluster is no longer initialised.", "bold green"))])


COMMANDS = (init, destroy)

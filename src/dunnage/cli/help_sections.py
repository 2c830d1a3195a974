"""The sections into which `--help` sorts the commands, and the flags of `plan` and `deploy`."""

from __future__ import annotations

from collections.abc import Mapping

import click

_COMMANDS = {
    "Write and build a package": "new lint explain create inspect diff schema",
    "Sign and ship it": "sign verify publish pull kit",
    "Deploy it": "plan deploy rollback remove",
    "Operate a deployment": "status output drift history ui exec state clean",
    "Clusters and the controller": "init connect kubeconfig controller approve",
    "Zarf's spellings": "package dev tools destroy",
}
_FLAGS = {
    "Approval": "--confirm --plan --out --destroy --allow-destroy --retarget --replace-package "
    "--ignore-untracked --ignore-local-state",
    "Policies": "--policy --policy-data --forget-policies",
    "Selection": "--config --name --components --with-dependencies --with-dependents --layer "
    "--changed --target --replace --refresh-only --prune",
    "Inputs": "--set --set-file --set-env --values --set-values --var-file --reuse-inputs "
    "--reset-inputs --pass-env",
    "The package": "--key --verify --shasum --base --skip-version-check --plain-http "
    "--insecure-skip-tls-verify",
    "Keyless signatures": "--certificate-identity --certificate-identity-regexp "
    "--certificate-oidc-issuer --certificate-oidc-issuer-regexp --trusted-root "
    "--insecure-ignore-tlog --use-signed-timestamps",
    "Building a directory": "--set-template --provider-mirror --flavor --architecture "
    "--registry-override --skip-validate",
    "Kubernetes": "--kubeconfig --context --namespace --connected --take-ownership "
    "--force-conflicts --timeout --retries",
    "State and running": "--store --identity --move-in --runner --parallel --tmpdir",
    "The controller": "--managed --package-namespace --interval --drift --approval "
    "--window --deletion-policy --env-from --service-account --registry-secret --no-wait",
}


class CommandWithSections(click.Command):
    """A command with so many flags that its help sorts them by topic."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (each for each in self.get_params(ctx) if isinstance(each, click.Option))
        flags = ((each.opts, each.get_help_record(ctx)) for each in options)
        rows = {" ".join(names): row for names, row in flags if row}
        _write(formatter, _FLAGS, rows, rest="Other options")


def write_commands(commands: Mapping[str, click.Command], formatter: click.HelpFormatter) -> None:
    shown = {name: each for name, each in commands.items() if not each.hidden}
    width = max(map(len, shown))
    rows = {
        name: (name.ljust(width), each.get_short_help_str(formatter.width - width - 6))
        for name, each in shown.items()
    }
    _write(formatter, _COMMANDS, rows, rest="Other commands")


def _write(
    formatter: click.HelpFormatter,
    sections: Mapping[str, str],
    rows: dict[str, tuple[str, str]],
    rest: str,
) -> None:
    """`rows` are keyed by all of their names. Those that no section lists go under `rest`."""
    for title, names in {**sections, rest: " ".join(rows)}.items():
        keys = (key for name in names.split() for key in rows if name in key.split())
        if found := [rows.pop(key) for key in dict.fromkeys(keys)]:
            with formatter.section(title):
                formatter.write_dl(found)

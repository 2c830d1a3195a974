"""`connect`, `kubeconfig` and `package list`: the commands that look into a cluster."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from dunnage import disk, host
from dunnage.cli import flags
from dunnage.cli.decorators import on_terminal, on_terminal_for
from dunnage.cli.flag_types import listing, switch
from dunnage.definition.document import dump_yaml
from dunnage.system import native

if TYPE_CHECKING:
    from dunnage.cli.terminal import Terminal
    from dunnage.cluster.client import Cluster
    from dunnage.errors import DunnageError


@click.command()
@click.argument("target", metavar="[list|REGISTRY|GIT|NAME|resource]", required=False)
@click.option(
    "--name", metavar="NAME", help="Forward to this Service or pod, in place of a named connection."
)
@click.option(
    "--namespace",
    metavar="NAME",
    help="The namespace of the Service or pod. With --name, the default is zarf.",
)
@click.option(
    "--type",
    "sort",
    type=click.Choice(["svc", "pod"]),
    default="svc",
    help="Whether --name is a Service, as by default, or a pod.",
)
@click.option(
    "--remote-port",
    type=click.IntRange(1, 65535),
    metavar="PORT",
    help="The port of the Service or pod.",
)
@click.option(
    "--local-port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="PORT",
    help="Listen on this port. The default is a free one.",
)
@listing("--address", "addresses", metavar="A,B", help="Listen here, not on 127.0.0.1.")
@switch("--open", "browse", help="Open the address in a browser.")
@flags.cluster
@flags.as_json
@on_terminal
def connect(terminal: Terminal, target: str | None, **options: Any) -> None:
    """Forward a local port into the cluster, until Ctrl-C.

    It leads to the registry, the git server, a package's named connection, or the Service or
    pod that --name names. `connect list` shows the named connections.
    """
    from dunnage.cluster import connect as access

    name, port = options["name"], options["remote_port"]
    if name and target not in (None, "resource"):
        raise click.UsageError("Give a connection's name or --name, and not both.")
    by_hand = target == "resource" or (target is None and (name or port))
    if by_hand and not (name and port):
        raise click.UsageError("--name and --remote-port go together.")
    cluster = access.connect(access.locate([str(options["kubeconfig"] or "")], options["context"]))
    if name:
        where = {"service" if options["sort"] == "svc" else "pod": name, "port": port}
        _hold_open(terminal, cluster, options["namespace"] or "zarf", where, "", options)
    elif target in (None, "list", "l"):
        _list_connections(terminal, cluster)
    else:
        from dunnage.cluster.zarf.connect_labels import find_connection

        found = find_connection(cluster, str(target), options["namespace"])
        where = {"service": found.service, "port": port or found.port}
        _hold_open(terminal, cluster, found.namespace, where, found.url, options)


def _list_connections(terminal: Terminal, cluster: Cluster) -> None:
    from dunnage.cli.views.text import columns, headed, line
    from dunnage.cluster.zarf.connect_labels import connections

    found = connections(cluster)
    rows = [(each.name, f"{each.namespace}/{each.service}", each.description) for each in found]
    terminal.result(
        {"connections": [each.model_dump(mode="json") for each in found]},
        lambda: (
            columns([headed("NAME", "SERVICE", "DESCRIPTION"), *rows])
            if rows
            else [line("No Service has the label zarf.dev/connect-name.")]
        ),
    )


def _hold_open(
    terminal: Terminal,
    cluster: Cluster,
    namespace: str,
    where: dict[str, Any],
    path: str,
    options: dict[str, Any],
) -> None:
    import webbrowser

    from dunnage.cli.views.text import line
    from dunnage.cluster.port_forward import forward
    from dunnage.events import Warned

    def warn(error: DunnageError) -> None:
        terminal.on_event(Warned(problem=replace(error.problems[0], severity="warning")))

    # The cluster chooses the path, which must not be able to name another host.
    path = path if path[:1] in ("", "/", "?", "#") else f"/{path}"
    port, urls = options["local_port"], []
    with ExitStack() as tunnels, suppress(KeyboardInterrupt):
        for address in options["addresses"] or ["127.0.0.1"]:
            port = tunnels.enter_context(
                forward(
                    cluster, namespace, **where, local_port=port, address=address, on_error=warn
                )
            )
            urls.append(f"http://{f'[{address}]' if ':' in address else address}:{port}{path}")
        terminal.result({"urls": urls}, lambda: map(line, urls))
        terminal.say(line("The tunnel is open. Ctrl-C closes it."))
        if options["browse"] and not webbrowser.open(urls[0]):
            terminal.say(line("No browser was found."))
        while True:
            native.wait_for_signal()


@click.command("list")
@flags.output_format("How to print it. json and yaml give a bare list.")
@flags.cluster
@flags.store
@flags.as_json
@on_terminal
def list_packages(terminal: Terminal, form: str, **options: Any) -> None:
    """List the deployments, and what only the cluster knows."""
    from dunnage.cli.views.text import columns, headed, line
    from dunnage.verbs import package_list

    found = package_list.list_packages(on_event=terminal.on_event, **options)
    data = [each.model_dump(mode="json") for each in found]
    if form != "table":
        terminal.bare(data if form == "json" else dump_yaml(data))
        return
    rows = [(p.name, p.version, p.status, p.known_to, ", ".join(p.components)) for p in found]
    titles = headed("NAME", "VERSION", "STATUS", "KNOWN TO", "COMPONENTS")
    terminal.result(
        {"packages": data},
        lambda: columns([titles, *rows]) if rows else [line("Nothing is deployed.")],
    )


@click.command()
@click.argument("name")
@click.argument("component", required=False)
@click.option(
    "-o", "--output", metavar="FILE", help="Write it to this file, readable by you alone."
)
@flags.cluster
@flags.store
@flags.ephemeral
@flags.package
@flags.tmpdir
@flags.as_json
@on_terminal_for()
def kubeconfig(terminal: Terminal, output: str | None, **options: Any) -> None:
    """Print the kubeconfig of a cluster that a deployment provides. It holds credentials."""

    from dunnage.cli.views.text import line
    from dunnage.packager.options import explaining_os_errors
    from dunnage.verbs import kubeconfig as kubeconfigs

    config = kubeconfigs.kubeconfig(on_event=terminal.on_event, **options)
    if output:
        with explaining_os_errors():
            disk.write_private(host.typed_path(output), dump_yaml(config).encode())
        terminal.result({"file": output}, lambda: [line(f"Wrote {output}.")])
    else:
        as_json = click.get_current_context().params["as_json"]
        terminal.bare(config if as_json else dump_yaml(config))


COMMANDS = (connect, kubeconfig)

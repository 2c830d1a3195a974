"""The command that the controller's pods run."""

from __future__ import annotations

import signal
import threading
from datetime import UTC, datetime

import click


@click.command("run")
@click.option(
    "--image",
    metavar="REFERENCE",
    help="The image of the Packages' pods. By default, the one from `init`.",
)
@click.option(
    "--concurrency",
    metavar="N",
    type=click.IntRange(min=1),
    default=4,
    show_default=True,
    help="The most pods that run at once.",
)
@click.option(
    "--namespace",
    metavar="NAME",
    help="The Lease's namespace. By default, the pod's own, or `dunnage-system`.",
)
@click.option(
    "--watch-namespace", metavar="NAME", default="", help="See only the Packages of this namespace."
)
@click.option(
    "--address",
    metavar="ADDRESS",
    default="",
    help="Where to serve probes and metrics. By default, all.",
)
@click.option(
    "--port",
    metavar="PORT",
    type=click.IntRange(0, 65535),
    default=8080,
    show_default=True,
    help="The port of the probes and metrics.",
)
def run_controller(
    image: str | None,
    concurrency: int,
    namespace: str | None,
    watch_namespace: str,
    address: str,
    port: int,
) -> None:
    """Run the controller here, until it is stopped.

    The Deployment that `controller install` makes runs this command.
    """
    from dunnage.cluster.connect import connect, locate
    from dunnage.cluster.pods import kit_image
    from dunnage.controller.manager.main import Controller
    from dunnage.controller.manager.metrics import serving
    from dunnage.crd.names import NAMESPACE
    from dunnage.display import one_line

    def log(text: str) -> None:
        click.echo(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} {one_line(text)}", err=True)

    cluster, ending = connect(locate((), None)), threading.Event()
    home = NAMESPACE if cluster.target.kubeconfig else cluster.default_namespace
    controller = Controller(
        cluster,
        image=image or kit_image(cluster),
        namespace=namespace or home,
        concurrency=concurrency,
        only=watch_namespace,
        log=log,
    )
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: ending.set())
    with serving(address, port, controller.pages) as chosen:
        log(f"Serving on port {chosen}")
        controller.run(ending)
    log("Stopped")

"""`inspect NAME`: describe a package from the cluster's record of it, or from its store."""

from __future__ import annotations

from typing import Unpack

from dunnage import host
from dunnage.archive.content_store import ContentStore
from dunnage.cluster.connect import NoKubeconfig, connect
from dunnage.cluster.names import record_key
from dunnage.cluster.zarf.package_secret import read_package
from dunnage.definition.built_definition import built_document, parse_foreign
from dunnage.definition.document import dump_yaml
from dunnage.deployment.clusters.select import named_cluster
from dunnage.deployment.revisions import load_revision
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.read import open_and_warn
from dunnage.errors import DunnageError
from dunnage.packager.inspect import Inspection, outline
from dunnage.packager.options import BuildOptions, explaining_os_errors
from dunnage.protocol.registry import block_models
from dunnage.state.records import PackageId


@explaining_os_errors()
def inspect_deployed(
    name: str, *, namespace: str | None = None, **options: Unpack[BuildOptions]
) -> Inspection:
    """Describe what is deployed. The cluster's record wins, since Zarf may have upgraded it."""
    settings, key = RunSettings.of(options), record_key(name, namespace or "")
    try:
        record = read_package(connect(named_cluster(settings.cluster)), key)
    except DunnageError as error:
        if settings.cluster.is_named:
            raise
        if not isinstance(error, NoKubeconfig):
            settings.warn(error.problems[0])
        record = None
    if record:
        document = built_document(dump_yaml(record["data"]), f"the Secret zarf-package-{key}")
        definition = parse_foreign(document, blocks=block_models())
        version, digest = definition.package.metadata.version, record.get("digest", "")
        return outline(definition, PackageId(name=record["name"], version=version, digest=digest))
    ledger = open_and_warn(key, settings)
    latest = next((each for each in reversed(ledger.history) if each.source), None)
    if not latest:
        raise DunnageError(f"{key} has no recorded package", remedy="Inspect its archive instead.")
    package, _ = load_revision(ledger, ContentStore(host.home_folder() / "content"), latest.source)
    return outline(package.definition, latest.package)

"""`clean`: freeing this machine's content that no deployment needs any more."""

from __future__ import annotations

from typing import Unpack

from dunnage import host
from dunnage.archive.content_store import ContentStore
from dunnage.archive.frame_cache import FrameCache
from dunnage.deployment.locks import CLEANING
from dunnage.deployment.open import open_session
from dunnage.deployment.revisions import REVISIONS_WITH_CONTENT
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.locate import named_store, owner_name
from dunnage.errors import DunnageError, Interrupted, Problem
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.sources.download_cache import DownloadCache
from dunnage.state.deployments import deployment_names
from dunnage.state.stores.base import Locked


@explaining_os_errors()
def clean(*, keep: int = REVISIONS_WITH_CONTENT, **options: Unpack[Options]) -> int:
    """Free the caches, and what only older revisions and abandoned plans use. Return the bytes."""
    settings = RunSettings.of(options)
    store, content = named_store(settings), ContentStore(host.home_folder() / "content")
    store.keyring()  # without its key nothing could be freed
    owners = {path.name for path in (content.root / "pins").glob("[!.]*")}
    names = {owner.partition(".")[0] for owner in owners}
    ours = {name for name in names if owner_name(name, store) in owners}
    for name in sorted(ours | set(deployment_names(store))):
        try:
            with open_session(name, CLEANING, settings) as session:
                session.pins.unpin_unused(session.ledger, keep)
        except Interrupted:
            raise
        except Locked:
            continue  # its run sees to that
        except DunnageError as error:
            summary = f"all that {name} has used is kept"
            settings.warn(Problem(summary, error.problems[0].summary))
    cache = host.cache_folder()
    return content.collect() + DownloadCache(cache).clear() + FrameCache(cache / "frames").trim(0)

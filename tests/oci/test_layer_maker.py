import pytest

from dunnage import host
from dunnage.archive.content_store import ContentStore
from dunnage.errors import DunnageError
from dunnage.oci.compressed_layers import LayerMaker


def test_an_altered_blob_becomes_no_layer(tmp_path):
    content = ContentStore(tmp_path / "content")
    blob = content.add_bytes(b"program")
    content.path(blob.digest).chmod(0o600)
    content.path(blob.digest).write_bytes(b"altered")
    with pytest.raises(DunnageError, match="has changed since"):
        LayerMaker(None, ContentStore(tmp_path / "scratch"), lambda _: content).of([blob])
    assert list(host.cache_folder().glob("layers/*/*")) == []

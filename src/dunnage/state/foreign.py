"""The `source` of a node or revision that Zarf deployed, or dunnage from another store.

Only the cluster tells of it, so the store has neither its package nor its inputs.
"""

_PREFIX = "zarf-"


def foreign_source(deploy_id: str) -> str:
    return _PREFIX + deploy_id


def is_foreign(source: str) -> bool:
    return source.startswith(_PREFIX)

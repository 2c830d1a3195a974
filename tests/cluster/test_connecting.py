"""Classifying the API server's errors."""

import json

from dunnage.cluster.api import ApiUnavailable, Cause, refusal_of


def test_the_api_servers_errors_are_told_apart_by_type_and_field():
    def error(status, message, **more):
        return refusal_of(status, json.dumps({"message": message, **more}).encode())

    assert error(403, 'User "a" cannot get resource "pods"').lacks_permission
    quota = error(403, 'pods "a" is forbidden: exceeded quota: small')
    assert (quota.lacks_permission, quota.causes) == (False, {Cause.QUOTA})
    busy = error(429, "Too many requests", details={"retryAfterSeconds": 60})
    assert (type(busy), busy.retry_after) == (ApiUnavailable, 10)
    assert not isinstance(quota, ApiUnavailable)

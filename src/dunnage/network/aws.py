"""A botocore session whose clients send through `Pools`."""

from __future__ import annotations

from functools import cache
from typing import Any

import urllib3
from botocore import exceptions
from botocore.awsrequest import AWSResponse
from botocore.session import Session

from dunnage.network import tls
from dunnage.network.pools import Pools
from dunnage.network.proxies import proxy_for

_READ_SECONDS = 60


def session(
    profile: str | None = None,
    *,
    connect_timeout: float = 60,
    connections: int = 10,
    verify: bool = True,
) -> Any:
    """Open a session. The clients that it makes for STS and SSO follow the same rules."""
    opened = Session(profile=profile or None)

    @cache
    def pools() -> Pools:
        bundle = opened.get_config_variable("ca_bundle")  # as in Go's SDK, it replaces the system's
        authorities = tls.read_bundle(bundle, "AWS_CA_BUNDLE") if bundle else None
        own = tls.new_context(authorities, verify=verify) if authorities or not verify else None
        return Pools(own, size=connections)

    def send(request: Any, **_: Any) -> Any:
        return _send(pools(), request, urllib3.Timeout(connect=connect_timeout, read=_READ_SECONDS))

    opened.register("before-send", send)
    return opened


def _send(pools: Pools, request: Any, timeout: urllib3.Timeout) -> Any:
    """Send a signed request. The errors are those that botocore's retries and callers know."""
    url = request.url
    # urllib3 does not wait for "100 Continue", and the header is not signed.
    headers = {name: value for name, value in request.headers.items() if name.lower() != "expect"}
    try:
        raw = pools.request(
            request.method,
            url,
            body=request.body,
            headers=headers,
            chunked="Transfer-Encoding" in request.headers,
            timeout=timeout,
            preload_content=False,
            decode_content=False,
        )
        response = AWSResponse(url, raw.status, raw.headers, raw)
        if not request.stream_output:
            _ = response.content  # read it now, so that a broken answer is retried
        return response
    except urllib3.exceptions.SSLError as error:
        raise exceptions.SSLError(endpoint_url=url, error=error) from error
    except urllib3.exceptions.ProxyError as error:
        raise exceptions.ProxyConnectionError(proxy_url=proxy_for(url), error=error) from error
    except urllib3.exceptions.NewConnectionError as error:
        raise exceptions.EndpointConnectionError(endpoint_url=url, error=error) from error
    except urllib3.exceptions.ConnectTimeoutError as error:
        raise exceptions.ConnectTimeoutError(endpoint_url=url, error=error) from error
    except urllib3.exceptions.ReadTimeoutError as error:
        raise exceptions.ReadTimeoutError(endpoint_url=url, error=error) from error
    except urllib3.exceptions.ProtocolError as error:
        raise exceptions.ConnectionClosedError(endpoint_url=url, request=request) from error
    except urllib3.exceptions.HTTPError as error:
        raise exceptions.HTTPClientError(error=error) from error

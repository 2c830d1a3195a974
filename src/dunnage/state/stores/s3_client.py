"""Requests to one bucket, with botocore's errors translated to dunnage's."""

from __future__ import annotations

import base64
import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dunnage.errors import DunnageError
from dunnage.state.stores.base import Forbidden, StoreUnreachable
from dunnage.state.stores.retry import Raced

CONNECTIONS = 16
_LOG_IN = "Give credentials as you do to `aws`: in AWS_* variables, a profile or `aws sso login`."
_BAD_CREDENTIALS = (
    *("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken"),
    *("TokenRefreshRequired", "InvalidClientTokenId"),
)
_buckets: dict[object, Bucket] = {}
_opening = threading.Lock()


class NoBucket(DunnageError):
    """The store's bucket does not exist."""


class NoSuchKey(DunnageError):
    """The object does not exist."""


class Unsupported(DunnageError):
    """The server says that it does not implement the request."""


def open_bucket(name: str, region: str, profile: str, endpoint: str) -> Bucket:
    """Return a cached client: each step opens the store, and a client is slow to create."""
    settings = sorted(each for each in os.environ.items() if each[0].startswith(("AWS_", "HOME")))
    key = (name, region, profile, endpoint, *settings)
    with _opening:
        if key not in _buckets:
            _buckets[key] = Bucket(name, region, profile, endpoint)
        return _buckets[key]


class Bucket:
    def __init__(self, name: str, region: str, profile: str, endpoint: str) -> None:
        from botocore.config import Config

        from dunnage.network import aws

        self.name = name
        self.answered = False
        config = Config(
            retries={"mode": "standard", "total_max_attempts": 2},
            # Many S3-compatible servers refuse the newer checksums.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        with self._explained():
            try:
                session = aws.session(profile, connect_timeout=5, connections=CONNECTIONS)
                self._client = session.create_client(
                    "s3",
                    region_name=region or os.environ.get("AWS_REGION") or None,
                    endpoint_url=endpoint or None,
                    config=config,
                )
            except ValueError as error:
                raise DunnageError(
                    f"the bucket {name} cannot be used",
                    detail=str(error),
                    remedy="Check the region, and give the endpoint as https://HOST[:PORT].",
                ) from error
        self.endpoint: str = self._client.meta.endpoint_url

    def call(self, operation: str, **arguments: Any) -> dict[str, Any]:
        with self._explained():
            answer = dict(getattr(self._client, operation)(Bucket=self.name, **arguments))
            if "Body" in answer:
                answer["Body"] = answer["Body"].read()
        self.answered = True
        return answer

    def put(self, key: str, data: bytes, **arguments: Any) -> str:
        """Return the ETag."""
        checksum = base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()
        answer = self.call("put_object", Key=key, Body=data, ContentMD5=checksum, **arguments)
        return str(answer["ETag"])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from botocore import exceptions as known

        try:
            yield
        except known.ClientError as error:
            self.answered = True
            raise self._refusal(error) from error
        except known.SSLError as error:
            raise DunnageError(
                f"no secure connection could be made to the bucket {self.name}",
                detail=str(error),
                remedy="If its server has a private CA, name that file in AWS_CA_BUNDLE.",
            ) from error
        except (known.ConnectionError, known.HTTPClientError, known.IncompleteReadError) as error:
            raise StoreUnreachable(
                f"the bucket {self.name} cannot be reached",
                detail=str(error),
                remedy="Check the network, the region and AWS_ENDPOINT_URL.",
            ) from error
        except known.NoCredentialsError as error:
            raise Forbidden(
                f"there are no AWS credentials for the bucket {self.name}", remedy=_LOG_IN
            ) from error
        except known.BotoCoreError as error:  # a profile, an SSO session, a credential program
            raise DunnageError(
                f"the bucket {self.name} cannot be used", detail=str(error), remedy=_LOG_IN
            ) from error

    def _refusal(self, error: Any) -> DunnageError:
        code = error.response.get("Error", {}).get("Code", "")
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        bucket, said = f"the bucket {self.name}", str(error)
        if code == "NoSuchBucket":
            return NoBucket(
                f"{bucket} does not exist",
                detail=f"The server is {self.endpoint}.",
                remedy="Check --store, or create the bucket. dunnage does not create it.",
            )
        if code == "NoSuchKey" or (status, error.operation_name) == (404, "HeadObject"):
            return NoSuchKey(f"{bucket} has no such object")
        if status == 412 or code in ("ConditionalRequestConflict", "OperationAborted"):
            return Raced(f"an object in {bucket}")
        if code in _BAD_CREDENTIALS:
            summary = f"the AWS credentials for {bucket} were not accepted"
            return DunnageError(summary, detail=said, remedy=_LOG_IN)
        if status == 403 and code != "RequestTimeTooSkewed":
            return Forbidden(
                f"access to {bucket} is denied",
                detail=said,
                remedy="Reading needs s3:ListBucket and s3:GetObject on the store's prefix. "
                "Writing needs s3:PutObject and s3:DeleteObject too.",
            )
        if status == 501:
            return Unsupported(f"{bucket} cannot be used", detail=said)
        passing = status >= 500 or status == 429 or code == "RequestTimeout"
        return (StoreUnreachable if passing else DunnageError)(
            f"{bucket} cannot be used",
            detail=said,
            remedy="Check the store's region and endpoint, and that the credentials are current.",
        )

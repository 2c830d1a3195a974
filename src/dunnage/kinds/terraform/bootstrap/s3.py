"""A program that deletes state objects, as the engine's s3 backend would reach them.

It reads the backend's settings and a list of leftovers from its input, and answers in JSON.
"""

from __future__ import annotations

import base64
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from dunnage import host
from dunnage.errors import DunnageError
from dunnage.kinds.terraform.tfstate.file import TerraformState
from dunnage.network import aws

_MOST_LISTED = 10
_AS_ENVIRONMENT = {
    "custom_ca_bundle": "AWS_CA_BUNDLE",
    "http_proxy": "HTTP_PROXY",
    "https_proxy": "HTTPS_PROXY",
    "no_proxy": "NO_PROXY",
    "skip_metadata_api_check": "AWS_EC2_METADATA_DISABLED",
    "use_fips_endpoint": "AWS_USE_FIPS_ENDPOINT",
    "use_dualstack_endpoint": "AWS_USE_DUALSTACK_ENDPOINT",
    "shared_credentials_file": "AWS_SHARED_CREDENTIALS_FILE",
    "shared_credentials_files": "AWS_SHARED_CREDENTIALS_FILE",
    "shared_config_files": "AWS_CONFIG_FILE",
    "sse_customer_key": "AWS_SSE_CUSTOMER_KEY",
}


def _is_on(value: Any) -> bool:
    return str(value).lower() in ("true", "1")


def _clients(config: dict[str, Any]) -> Callable[[str], Any]:
    for setting, variable in _AS_ENVIRONMENT.items():
        if value := config.get(setting):
            os.environ[variable] = str(value[0] if isinstance(value, list) else value)
    session = aws.session(
        config.get("profile"), connect_timeout=15, verify=not _is_on(config.get("insecure"))
    )
    if config.get("access_key"):
        session.set_credentials(config["access_key"], config["secret_key"], config.get("token"))

    def client(service: str) -> Any:
        older = "endpoint" if service == "s3" else f"{service}_endpoint"
        endpoint = (config.get("endpoints") or {}).get(service) or config.get(older)
        if not endpoint and f"AWS_ENDPOINT_URL_{service.upper()}" not in os.environ:
            endpoint = os.environ.get(f"AWS_{service.upper()}_ENDPOINT")
        by_path = _is_on(config.get("use_path_style")) or _is_on(config.get("force_path_style"))
        return session.create_client(
            service,
            region_name=config.get("region") or os.environ.get("AWS_REGION"),
            endpoint_url=endpoint and (endpoint if "://" in endpoint else f"https://{endpoint}"),
            config=Config(
                s3={"addressing_style": "path" if by_path else "auto"},
                retries={"mode": "standard"},
            ),
        )

    def take(answer: dict[str, Any]) -> None:
        names = ("AccessKeyId", "SecretAccessKey", "SessionToken")
        session.set_credentials(*(answer["Credentials"][name] for name in names))

    if web := config.get("assume_role_with_web_identity"):
        file = web.get("web_identity_token_file") or os.environ.get("AWS_WEB_IDENTITY_TOKEN_FILE")
        token = web.get("web_identity_token") or host.typed_path(file or "").read_text().strip()
        take(client("sts").assume_role_with_web_identity(**_role(web), WebIdentityToken=token))
    role = config.get("assume_role") or config
    if role.get("role_arn"):
        external = {"ExternalId": role["external_id"]} if role.get("external_id") else {}
        take(client("sts").assume_role(**_role(role), **external))
    return cache(client)


def _role(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        "RoleArn": settings.get("role_arn") or os.environ.get("AWS_ROLE_ARN"),
        "RoleSessionName": settings.get("session_name") or "dunnage",
    }


def _code(error: ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))


def _versions(s3: Any, bucket: str, prefix: str = "") -> Iterator[dict[str, Any]]:
    listing = {"Bucket": bucket, "Prefix": prefix}
    try:
        for page in s3.get_paginator("list_object_versions").paginate(**listing):
            yield from (*page.get("Versions", ()), *page.get("DeleteMarkers", ()))
    except ClientError as error:
        # A bucket with no versions needs neither that permission nor that feature.
        if _code(error) not in ("AccessDenied", "NotImplemented"):
            raise
        for page in s3.get_paginator("list_objects_v2").paginate(**listing):
            yield from page.get("Contents", ())


def _is_ours(s3: Any, bucket: str, leftover: dict[str, Any]) -> bool:
    secret = {}
    if key := os.environ.get("AWS_SSE_CUSTOMER_KEY"):
        secret = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": base64.b64decode(key)}
    try:
        body = s3.get_object(Bucket=bucket, Key=leftover["key"], **secret)["Body"]
    except ClientError as error:
        if _code(error) != "NoSuchKey":
            raise
        return True
    state = TerraformState.parse(body.read())
    return state is not None and (state.empty or bool({*state.marks} & {*leftover["marks"]}))


def _delete(client: Callable[[str], Any], bucket: str, leftover: dict[str, Any]) -> bool:
    s3, key = client("s3"), leftover["key"]
    if not _is_ours(s3, bucket, leftover):
        return False
    found = [each for each in _versions(s3, bucket, key) if each["Key"] in (key, f"{key}.tflock")]
    # The latest goes last, or a second try would find an older one and take it for a stranger's.
    for each in sorted(found, key=lambda each: each.get("IsLatest", True)):
        version = {"VersionId": each["VersionId"]} if each.get("VersionId") else {}
        s3.delete_object(Bucket=bucket, Key=each["Key"], **version)
    if table := leftover["table"]:
        # The engine would hold a later state under this key against the old one's digest.
        try:
            digest = {"LockID": {"S": f"{bucket}/{key}-md5"}}
            client("dynamodb").delete_item(TableName=table, Key=digest)
        except ClientError as error:
            if _code(error) != "ResourceNotFoundException":
                raise
    return bool(found)


def answer(request: dict[str, Any]) -> dict[str, Any]:
    bucket, staying = request["config"]["bucket"], []
    try:
        client = _clients(request["config"])
        if not request["delete"]:
            client("s3").list_objects_v2(Bucket=bucket, MaxKeys=1)
            return {"gone": False}
        deleted = [each["key"] for each in request["delete"] if _delete(client, bucket, each)]
        with suppress(ClientError):  # it may be allowed to list only its own keys
            keys = {each["Key"] for each in islice(_versions(client("s3"), bucket), 1000)}
            staying = sorted(keys)[:_MOST_LISTED] + ["and more"] * (len(keys) > _MOST_LISTED)
    except (ClientError, BotoCoreError, DunnageError, OSError, ValueError) as error:
        if isinstance(error, ClientError) and _code(error) == "NoSuchBucket":
            return {"gone": True, "deleted": [], "staying": []}
        return {"error": str(error)}
    return {"deleted": deleted, "staying": staying}


if __name__ == "__main__":
    json.dump(answer(json.load(sys.stdin)), sys.stdout)

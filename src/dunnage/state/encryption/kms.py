"""Wrapping a data key with a key in AWS KMS, and unwrapping it."""

from __future__ import annotations

import base64
import os
import re
import threading
from functools import cache
from typing import Any

from dunnage.errors import DunnageError
from dunnage.frozen import Frozen

_ARN = re.compile(r"arn:aws[a-z-]*:kms:(?P<region>[a-z0-9-]+):\d{12}:(key|alias)/[\w/-]+", re.ASCII)
_CONTEXT = {"dunnage": "data key"}
_unwrapping = threading.Lock()


class WrappedKey(Frozen):
    key: str
    """The ARN of the KMS key. An alias is resolved, since it may come to mean another."""
    ciphertext: str


def is_arn(text: str) -> bool:
    return bool(_ARN.fullmatch(text))


def wrap(arn: str, secret: str, profile: str) -> WrappedKey:
    answer = _call("encrypt", arn, profile, Plaintext=secret.encode())
    ciphertext = base64.b64encode(answer["CiphertextBlob"]).decode()
    return WrappedKey(key=answer["KeyId"], ciphertext=ciphertext)


def unwrap(wrapped: WrappedKey, profile: str) -> str:
    """Ask KMS once for each process and login, though every step opens the store anew."""
    login = sorted(each for each in os.environ.items() if each[0].startswith(("AWS_", "HOME")))
    with _unwrapping:
        return _unwrapped(wrapped.key, wrapped.ciphertext, profile, tuple(login))


@cache
def _unwrapped(arn: str, ciphertext: str, profile: str, login: object) -> str:
    answer = _call("decrypt", arn, profile, CiphertextBlob=base64.b64decode(ciphertext))
    return str(answer["Plaintext"].decode())


def _call(operation: str, arn: str, profile: str, **arguments: Any) -> Any:
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError

    from dunnage.network import aws

    if not (parts := _ARN.fullmatch(arn)):
        raise DunnageError(f"{arn!r} is not the ARN of a KMS key")
    try:
        client = aws.session(profile, connect_timeout=5).create_client(
            "kms", region_name=parts["region"], config=Config(retries={"mode": "standard"})
        )
        return getattr(client, operation)(KeyId=arn, EncryptionContext=_CONTEXT, **arguments)
    except (BotoCoreError, ClientError, ValueError) as error:
        raise DunnageError(
            f"KMS did not {operation} with {arn}: {error}",
            remedy=f"Check the key, and that your AWS credentials have kms:{operation.title()}.",
        ) from error

"""Amazon S3, and the stores that speak its protocol."""

import base64
import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import boto3
import botocore.session
import urllib3
from boto3.s3.transfer import TransferConfig
from botocore import exceptions, parsers
from botocore.config import Config

from shardmill.storage import store, threads
from shardmill.storage.entry import Entry
from shardmill.storage.store import Failure, Page
from shardmill.storage.urls import split

COPY_BYTES = 2**30  # A larger object is copied in parts, as one over 5 GB must be.
_PARTS_AT_ONCE = 3
_PARTS_OF_ONE_SIZE = 1000
_PASSING_CODES = (
    *("SlowDown", "Throttling", "ThrottlingException", "RequestLimitExceeded", "RequestTimeout"),
    *("InternalError", "BadDigest", "IncompleteBody", "ConditionalRequestConflict"),
)
_CHECKSUMS = ("request_checksum_calculation", "response_checksum_validation")
_DROPPED = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
    parsers.ResponseParserError,
    urllib3.exceptions.HTTPError,
    ConnectionError,
    TimeoutError,
)


class S3(store.Store):
    def __init__(self, url: str) -> None:
        config = Config(
            max_pool_connections=store.CONNECTIONS,
            connect_timeout=store.CONNECT_SECONDS,
            read_timeout=store.READ_SECONDS,
            # Its own retries don't cover a body that breaks off, and would multiply ours.
            retries={"total_max_attempts": 1},
        )
        self._lacks: set[str] = set()  # Conditions that the store has answered 501 to.
        try:
            session = botocore.session.Session()
            config = config.merge(_plain_checksums(session))
            self._client = boto3.Session(botocore_session=session).client("s3", config=config)
        except (exceptions.BotoCoreError, ValueError, OSError) as error:
            raise store.unusable(url, f"the AWS settings can't be used ({error})") from error

    def page(self, url: str, nested: bool, size: int, token: str | None) -> Page:
        bucket, prefix = split(url)
        answer = self._client.list_objects_v2(
            Bucket=bucket,
            Prefix=prefix,
            MaxKeys=size,
            **({} if nested else {"Delimiter": "/"}),
            **({"ContinuationToken": token} if token else {}),
        )
        return Page(
            [found["Prefix"] for found in answer.get("CommonPrefixes", ())],
            [Entry(o["Key"], o["Size"], "file", o["ETag"]) for o in answer.get("Contents", ())],
            answer["NextContinuationToken"] if answer["IsTruncated"] else None,
        )

    def describe(self, url: str) -> Entry:
        answer = self._client.head_object(**_named(url))
        return Entry(split(url)[1], answer["ContentLength"], "file", answer["ETag"])

    def get(self, url: str, start: int, size: int, stamp: str | None) -> bytes:
        request = _named(url) | ({"IfMatch": stamp} if stamp else {})
        if start or size >= 0:
            request["Range"] = f"bytes={start}-{start + size - 1 if size >= 0 else ''}"
        else:  # Some stores would send the whole object's checksum with a range.
            request["ChecksumMode"] = "ENABLED"
        try:
            data: bytes = self._client.get_object(**request)["Body"].read()
        except exceptions.ClientError as error:
            if error.response["Error"].get("Code") == "InvalidRange":  # It starts past the end.
                return b""
            raise
        return data

    def put(self, url: str, data: bytes, stamp: str | None) -> None:
        request = _named(url) | _body(data)
        condition = "IfMatch" if stamp else "IfNoneMatch"
        if stamp is not None and condition not in self._lacks:
            try:
                self._client.put_object(**request, **{condition: stamp or "*"})
                return
            except exceptions.ClientError as error:
                status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
                if status != 501 and error.response["Error"].get("Code") != "NotImplemented":
                    raise
                self._lacks.add(condition)
        self._client.put_object(**request)

    def put_blocks(self, url: str, blocks: Iterator[bytes]) -> None:
        client = self._client
        begun = self.attempt(url, lambda: client.create_multipart_upload(**_named(url)))
        upload = _named(url) | {"UploadId": begun["UploadId"]}

        def send(part: tuple[int, bytes]) -> dict[str, Any]:
            number, data = part
            sent = self.attempt(
                url, lambda: client.upload_part(**upload, PartNumber=number, **_body(data))
            )
            return {"PartNumber": number, "ETag": sent["ETag"]}

        try:
            parts = {"Parts": list(threads.in_order(send, _parts(blocks), _PARTS_AT_ONCE))}
            self.attempt(
                url, lambda: client.complete_multipart_upload(**upload, MultipartUpload=parts)
            )
        except BaseException:
            with contextlib.suppress(Exception):  # The first failure is the one to report.
                client.abort_multipart_upload(**upload)
            raise

    def copy(self, source: str, target: str) -> None:
        config = TransferConfig(multipart_threshold=COPY_BYTES, multipart_chunksize=COPY_BYTES // 4)
        self._client.copy(_named(source), *split(target), Config=config)

    def delete(self, url: str) -> None:
        self._client.delete_object(**_named(url))

    def abort_uploads(self, prefix: str, is_abandoned: Callable[[str], bool]) -> None:
        bucket, start = split(prefix)
        listing = self._client.get_paginator("list_multipart_uploads")
        for page in listing.paginate(Bucket=bucket, Prefix=start):
            for upload in page.get("Uploads", ()):
                if is_abandoned(upload["Key"].removeprefix(start)):
                    self._client.abort_multipart_upload(
                        Bucket=bucket, Key=upload["Key"], UploadId=upload["UploadId"]
                    )

    def explain(self, url: str, error: Exception) -> Failure | None:
        if isinstance(error, exceptions.ClientError):
            code, message = (error.response["Error"].get(key, "") for key in ("Code", "Message"))
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            if code == "NoSuchBucket":
                raise store.no_bucket(url, split(url)[0]) from error
            if status == 404 and code not in ("NoSuchKey", "NotFound", "404"):
                status = 0
            may_pass = store.may_pass(status) or code in _PASSING_CODES
            return Failure(f"{code}: {message}", status, may_pass)
        if isinstance(error, exceptions.NoCredentialsError):
            return Failure(
                "no AWS credentials were found. Run `aws configure`, or set AWS_PROFILE, or "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        if isinstance(error, (*_DROPPED, exceptions.BotoCoreError)):
            return Failure(str(error), may_pass=isinstance(error, _DROPPED))
        return None


def _plain_checksums(session: Any) -> Config:
    """Over HTTPS boto3 would send a checksum as a trailer, which other stores refuse, or store."""
    chosen = {*session.get_scoped_config(), *(n.lower().removeprefix("aws_") for n in os.environ)}
    return Config(**{name: "when_required" for name in _CHECKSUMS if name not in chosen})


def _body(data: bytes) -> dict[str, Any]:
    """With the checksum that every store knows."""
    digest = hashlib.md5(data, usedforsecurity=False).digest()
    return {"Body": data, "ContentMD5": base64.b64encode(digest).decode()}


def _named(url: str) -> dict[str, str]:
    bucket, key = split(url)
    return {"Bucket": bucket, "Key": key}


def _parts(blocks: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
    """An upload may have 10,000 parts, and its size isn't known, so they grow as it goes on."""
    for number, block in enumerate(blocks, 1):
        more = 2 ** (number // _PARTS_OF_ONE_SIZE) - 1
        yield number, b"".join([block, *(next(blocks, b"") for _ in range(more))])

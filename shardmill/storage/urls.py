"""The URLs of objects. Everything after the bucket is the key, with no escapes."""

import importlib.util
import re

from shardmill.errors import UsageError
from shardmill.messages import redacted

_EXTRAS = {"s3": ("aws", "boto3"), "gs": ("gcp", "google.cloud.storage")}


def is_remote(path: str) -> bool:
    return path.startswith(("s3://", "gs://"))


def split(url: str) -> tuple[str, str]:
    """The bucket and the key."""
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key


def checked(url: str) -> str:
    if (shown := redacted(url)) != url:
        raise UsageError(
            f"{shown}: a path can't carry a password or a signature. Give a plain s3:// or gs:// "
            "path, with the credentials in the environment."
        )
    if not is_remote(url):
        hint = " pathlib.Path drops a slash: pass a str." if url[:4] in ("s3:/", "gs:/") else ""
        raise UsageError(f"{url}: a path must be local, or start with s3:// or gs://.{hint}")
    scheme = url.partition("://")[0]
    if not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", split(url)[0], re.ASCII):
        raise UsageError(f"{url}: expected a bucket's name, as in {scheme}://bucket/folder.")
    if re.search("[\ud800-\udfff]", url):
        raise UsageError(f"{url!a}: a key must be valid UTF-8.")
    extra, module = _EXTRAS[scheme]
    if not _is_installed(module):
        raise UsageError(f"{url}: {scheme}:// needs an extra: pip install 'shardmill[{extra}]'")
    return url.rstrip("/")


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ImportError:  # Of a package above it.
        return False

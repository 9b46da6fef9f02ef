"""Beam's flags for S3, as the variables that boto3 reads here and in the helper processes."""

import argparse
import contextlib
import os
import threading
from collections.abc import Iterator, Sequence

from shardmill.errors import UsageError

_VARIABLES = {
    "access_key_id": "AWS_ACCESS_KEY_ID",
    "secret_access_key": "AWS_SECRET_ACCESS_KEY",
    "session_token": "AWS_SESSION_TOKEN",
    "endpoint_url": "AWS_ENDPOINT_URL_S3",
    "region_name": "AWS_DEFAULT_REGION",
    "verify": "AWS_CA_BUNDLE",
}
_UNSUPPORTED = ("s3_api_version", "aws_credentials_secret_manager")
_PREFIXES = ("s3", "aws")  # The first wins, as in Beam.

_lock = threading.Lock()
_running: list[dict[str, str]] = []
_replaced: dict[str, str | None] = {}


def separate(beam_args: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The variables that the flags stand for, and Beam's other arguments."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for name in (*_UNSUPPORTED, *(f"{p}_{name}" for p in _PREFIXES for name in _VARIABLES)):
        parser.add_argument(f"--{name}")
    parser.add_argument(*(f"--{p}_disable_ssl" for p in _PREFIXES), action="store_true")
    try:
        found, others = parser.parse_known_args(beam_args)
    except argparse.ArgumentError as error:
        raise UsageError(f"Beam's {error}.") from None
    given = {name: value for name, value in vars(found).items() if value not in (None, False)}
    for name, value in given.items():
        if name in _UNSUPPORTED:
            raise UsageError(f"--{name} isn't supported. Leave it out.")
        if name.endswith("_verify") and not os.path.exists(value):
            raise UsageError(f"--{name} takes a file of certificates. They are always checked.")
        if not value and not name.endswith("_session_token"):  # Such as an unset shell variable.
            raise UsageError(f"--{name} needs a value.")
    variables = {
        variable: given[f"{prefix}_{name}"]
        for prefix in reversed(_PREFIXES)
        for name, variable in _VARIABLES.items()
        if f"{prefix}_{name}" in given
    }
    if found.s3_disable_ssl and "AWS_ENDPOINT_URL_S3" not in variables:
        raise UsageError("To do without SSL, pass an --s3_endpoint_url that starts with http://.")
    keys = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}
    if keys & variables.keys() and keys - variables.keys() - os.environ.keys():
        raise UsageError("Pass both --s3_access_key_id and --s3_secret_access_key, or neither.")
    return variables, others


@contextlib.contextmanager
def applied(beam_args: Sequence[str]) -> Iterator[None]:
    """Runs in several threads share one environment: the first sets it, and the last restores."""
    variables = separate(beam_args)[0] if beam_args else {}
    if "AWS_ACCESS_KEY_ID" in variables:  # A token from the environment is for other keys.
        variables.setdefault("AWS_SESSION_TOKEN", "")
        variables["AWS_SECURITY_TOKEN"] = ""
    if "AWS_ENDPOINT_URL_S3" in variables:
        variables["AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"] = "false"
    with _lock:
        if _running and _running[0] != variables:
            raise UsageError(
                "Another run in this process has other --s3_ flags. "
                "Run them one after the other, or in separate processes."
            )
        if not _running:
            _replaced.update({name: os.environ.get(name) for name in variables})
            os.environ.update(variables)
        _running.append(variables)
    try:
        yield
    finally:
        with _lock:
            _running.pop()
            while _replaced and not _running:
                name, value = _replaced.popitem()
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value

"""Waiting for a Dataflow job. Beam's own wait ends at the first poll that is throttled."""

import time
from typing import Any

from shardmill import messages
from shardmill.errors import SurroundingsError
from shardmill.storage.store import may_pass

_SECONDS_BETWEEN_TRIES = 15
_MOST_REFUSALS = 8  # In a row. A token that is being renewed can be refused too.


def wait(runner: Any, job: Any) -> None:
    """Returns once the job has succeeded. A poll that fails says nothing about the job."""
    refusals, has_warned = 0, False

    def answered(_state: str) -> None:
        nonlocal refusals
        if not job.is_in_terminal_state():  # After that, only the reason is still to come.
            refusals = 0

    while True:
        try:
            runner.poll_for_job_completion(runner, job, None, answered)
            if job.is_in_terminal_state():
                break
        except Exception as error:
            cause = " ".join(str(error).split())[:300]
            refusals += not _may_pass(error)
            if refusals >= _MOST_REFUSALS:
                if job.is_in_terminal_state():
                    break
                raise SurroundingsError(
                    f"The job {job.job_id()} may still be running, but its state can't be read "
                    f"({cause}). Check the credentials, and see the job in the console."
                ) from error
            if not has_warned:
                messages.warn(f"Dataflow didn't give the job's state ({cause}). Still waiting.")
                has_warned = True
        time.sleep(_SECONDS_BETWEEN_TRIES)
    if job.state != "DONE":
        reason = getattr(runner, "last_error_msg", None)
        raise RuntimeError(reason or f"its state is {job.state}")


def _may_pass(error: Exception) -> bool:
    from google.api_core.exceptions import RetryError
    from google.auth.exceptions import TransportError

    if isinstance(status := getattr(error, "code", None), int):
        return may_pass(status)
    is_network = isinstance(error, OSError | RetryError | TransportError)
    return is_network or bool(getattr(error, "retryable", False))

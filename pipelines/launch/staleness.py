"""A template fixes what the launcher saw, and its run id. These check them when the job starts."""

from shardmill import storage
from shardmill.errors import UsageError
from shardmill.output import outcome
from shardmill.output.destination import Destination
from shardmill.shards.locate import find_dataset
from shardmill.shards.manifest import read_manifest
from shardmill.shards.model import Dataset
from shardmill.validation.criteria import Criteria

_REMEDY = "Launch the job afresh, or use the Flex Template, which builds a new one for each run."


def refuse_stale_conversion(destination: Destination) -> None:
    """It would number classes, and guard against losses, by a manifest that is gone."""
    folder = destination.folder
    if outcome.recorded(folder, destination.run_id):
        raise UsageError(f"{folder}: this job's template has been run already. {_REMEDY}")
    if read_manifest(folder) != destination.replaces:
        raise UsageError(f"{folder} has changed since this job was built. {_REMEDY}")


def renew_validation(dataset: Dataset, criteria: Criteria) -> None:
    """The same shards may be validated again, once the earlier run's result is out of the way."""
    if find_dataset(dataset.places or dataset.location) != dataset:
        raise UsageError(f"{dataset.location} has changed since this job was built. {_REMEDY}")
    if criteria.handover:
        storage.delete(criteria.handover)

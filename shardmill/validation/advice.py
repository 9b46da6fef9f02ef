"""Commands that a finding or a summary suggests."""

from shardmill.shards.find import as_argument
from shardmill.validation.criteria import Criteria


def copy_command(criteria: Criteria) -> str:
    source = "FOLDER" if criteria.is_list else as_argument(criteria.location)
    # Other files may lie beside anyone's shards.
    format = "" if criteria.manifest else f" --format {criteria.container}"
    return f"shardmill convert {source} NEW{format}"

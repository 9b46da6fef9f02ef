"""Where an output folder holds images that earlier runs have prepared."""

from shardmill import storage
from shardmill.output import staging
from shardmill.output.destination import Destination
from shardmill.shards import names
from shardmill.shards.model import ShardFile
from shardmill.steps.catalog import Holder


def find_holders(destination: Destination) -> list[Holder]:
    """The oldest first. --overwrite forgets the data set, but still resumes a killed run."""
    folder, manifest = destination.folder, destination.continues
    holders = []
    if manifest and storage.is_folder(catalogs := storage.join(folder, names.CATALOGS)):
        present = {storage.join(catalogs, file.name) for file in storage.list_folder(catalogs)[1]}
        packed = {
            s.file: ShardFile(
                storage.join(folder, s.file), s.file, name, s.bytes, s, schema=manifest.schema
            )
            for name, split in manifest.splits.items()
            for s in split.shards
            if not s.file.endswith(".tfrecord")
        }
        for name in manifest.files():
            if (path := storage.join(folder, names.catalog_of(name))) in present:
                holders.append(Holder(storage.join(folder, name), path, packed.get(name)))
        if (path := storage.join(folder, names.COPIES)) in present:
            holders.append(Holder(path))
    return holders + [Holder(path) for path in reversed(staging.earlier_parts(destination))]

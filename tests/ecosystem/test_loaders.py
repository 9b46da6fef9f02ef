"""`shardmill.read` as a PyTorch data set and as a Grain source."""

import shutil

import numpy as np
import pytest
from PIL import Image
from support import save_images, shard_paths

import shardmill

NAMES = [f"{name}/{number}.png" for name in ("cat", "dog") for number in range(12)]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return save_images(tmp_path_factory.mktemp("photos"), *NAMES)


@pytest.fixture(scope="module")
def shards(photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    shardmill.convert(photos, folder, shards=3)
    return folder


def assert_one_epoch(batches, photos):
    seen = []
    for batch in batches:
        for path, image, label in zip(batch["path"], batch["image"], batch["label"], strict=True):
            seen.append(path.decode())
            with Image.open(photos / seen[-1]) as source:
                np.testing.assert_array_equal(np.asarray(image), np.asarray(source), strict=True)
            assert label == seen[-1].startswith("dog")
    assert sorted(seen) == sorted(NAMES)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_data_loader_with_workers(shards, photos, start):
    import torch

    records = shardmill.read(shards)
    records[0]  # Whatever a read leaves behind must not trouble the workers.
    loader = torch.utils.data.DataLoader(
        records,
        batch_size=5,
        shuffle=True,
        num_workers=2,
        multiprocessing_context=start,
        generator=torch.Generator().manual_seed(0),
    )
    batches = list(loader)
    assert (batches[0]["image"].dtype, batches[0]["image"].shape) == (torch.uint8, (5, 30, 40, 3))
    assert_one_epoch(batches, photos)


def test_a_workers_error_reaches_the_training_loop(shards, tmp_path):
    import torch

    shard = shard_paths(shutil.copytree(shards, tmp_path / "copy"))[1]
    data = bytearray(shard.read_bytes())
    data[100] ^= 1
    shard.write_bytes(data)
    loader = torch.utils.data.DataLoader(shardmill.read(tmp_path / "copy"), num_workers=2)
    with pytest.raises(shardmill.DataError, match=f"{shard.name}, record 0, byte 0"):
        list(loader)


def test_a_grain_map_dataset(shards, photos):
    import grain

    assert_one_epoch(grain.MapDataset.source(shardmill.read(shards)).shuffle(0).batch(5), photos)


def test_grain_resumes_from_a_checkpoint_on_a_moved_copy(shards, tmp_path):
    import grain
    from absl import flags

    flags.FLAGS.mark_as_parsed()  # Grain's workers read absl's flags.

    def start(folder):
        records = shardmill.read(folder)
        sampler = grain.samplers.IndexSampler(len(records), shuffle=True, num_epochs=1, seed=0)
        return iter(grain.DataLoader(data_source=records, sampler=sampler, worker_count=2))

    first = start(shards)
    head = [next(first)["path"] for _ in range(7)]
    state = first.get_state()
    rest = [record["path"] for record in first]
    resumed = start(shutil.copytree(shards, tmp_path / "moved"))
    resumed.set_state(state)
    assert [record["path"] for record in resumed] == rest
    assert sorted(path.decode() for path in head + rest) == sorted(NAMES)


def assert_even_shares(shares):
    """Of five hosts, so four of the 24 records are left out."""
    assert [len(share) for share in shares] == [4] * 5
    assert len({path for share in shares for path in share}) == 20


def test_a_distributed_sampler_gives_each_host_its_share(shards):
    from torch.utils.data import DataLoader, DistributedSampler

    def share(rank, epoch):
        records = shardmill.read(shards)
        sampler = DistributedSampler(records, num_replicas=5, rank=rank, drop_last=True)
        sampler.set_epoch(epoch)
        return [path for batch in DataLoader(records, 2, sampler=sampler) for path in batch["path"]]

    first, second = ([share(rank, epoch) for rank in range(5)] for epoch in range(2))
    assert_even_shares(first)
    assert_even_shares(second)
    assert first != second


def test_grain_gives_each_host_its_share(shards):
    import grain
    from absl import flags

    flags.FLAGS.mark_as_parsed()

    def share(rank):
        records = shardmill.read(shards)
        host = grain.sharding.ShardOptions(rank, 5, drop_remainder=True)
        sampler = grain.samplers.IndexSampler(len(records), host, True, num_epochs=1, seed=0)
        loader = grain.DataLoader(data_source=records, sampler=sampler, shard_options=host)
        return [record["path"] for record in loader]

    assert_even_shares([share(rank) for rank in range(5)])

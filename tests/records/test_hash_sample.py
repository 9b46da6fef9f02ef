import pickle
from itertools import count

import numpy as np

from shardmill.records.hash_sample import HashSample


def test_a_spilled_sample_crosses_a_shuffle_small_and_loses_nothing(tmp_path):
    hashes = np.random.default_rng(0).integers(0, 2**64, 50_000, np.uint64)
    numbers, total = count(), HashSample()
    for piece in (hashes[:30_000], hashes[20_000:-10], hashes[-10:]):
        sample = HashSample()
        sample.add(piece)
        sample.spill(lambda suffix: str(tmp_path / f"{next(numbers)}.{suffix}"))
        sent = pickle.dumps(sample)
        assert len(sent) < 1000
        total.merge(pickle.loads(sent))
    assert total.values().tolist() == total.values().tolist() == sorted(set(hashes.tolist()))

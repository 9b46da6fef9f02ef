"""One of two workers. Prints the ids of its batches, for each way of loading."""

import json
import sys

import tensorflow as tf

import shardmill

strategy = tf.distribute.MultiWorkerMirroredStrategy()


def epoch(data):
    batches = []
    for batch in data:
        strategy.reduce("SUM", strategy.run(tf.size, [batch["id"]]), None)  # Waits for the other.
        (own,) = strategy.experimental_local_results(batch["id"])
        batches.append(own.numpy().tolist())
    return batches


def plain(split):
    data = shardmill.load(sys.argv[1], split, batch_size=8, shuffle=True)
    return strategy.experimental_distribute_dataset(data)


def ranked(split):
    def share(context):
        host = {"rank": context.input_pipeline_id, "world_size": context.num_input_pipelines}
        return shardmill.load(sys.argv[1], split, batch_size=4, shuffle=True, **host)

    return strategy.distribute_datasets_from_function(share)


found = {}
for way in (plain, ranked):
    for split in ("train", "test"):
        data = way(split)
        found[f"{way.__name__} {split}"] = [epoch(data), epoch(data)]
print(json.dumps(found))

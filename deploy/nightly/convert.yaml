# One day's data, into a folder of its own. nightly.py sets DAY, and adds --like and --baseline.
source: photos/${DAY}
output: shards/${DAY}
resize: 224
splits: {train: 0.9, val: 0.1}
validate: true
fail_on: drift

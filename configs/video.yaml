# Class folders of MP4, WebM or AVI: small JPEG frames and a label for each clip, in DMVR's layout.
#
#   shardmill convert moves/ shards/ --config configs/video.yaml

format: video
fps: 8
max_frames: 64
resize: 112
fit: crop
splits: {train: 0.8, val: 0.2}
stratify: true

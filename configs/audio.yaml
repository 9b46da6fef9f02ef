# Class folders of WAV, FLAC, MP3 or Ogg: a 16 kHz WAV and a label for each clip.
#
#   shardmill convert sounds/ shards/ --config configs/audio.yaml

format: audio
sample_rate: 16000
splits: {train: 0.8, val: 0.2}
stratify: true

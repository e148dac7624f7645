# For `make demo`: enough for the tiny EmissionGen to memorise one asset in a few minutes.
split: all
resolution: 64
target_views: axes
steps: 800
batch_size: 1
learning_rate: 0.002
warmup_steps: 30
network:
  widths: [48, 32, 32]
  attention_levels: []
autoencoder:
  steps: 600
  batch_size: 1
  warmup_steps: 30

# The recipe of fca-ef-base, with the wider Transformer.
model: fca-ef-big
size: 256
batch: 16
epochs: 100
lr: 3.0e-4
weight_decay: 0.05
warmup: 0.05
ema: 0.998
jitter: 0.6
focus: 0.5

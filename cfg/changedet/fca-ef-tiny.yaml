# FCA-EF at a size for a CPU. Attention over 4 x 4 patches grows fast with the crop, so crops are small.
model: fca-ef-tiny
size: 128
batch: 8
epochs: 30
lr: 2.0e-3
weight_decay: 0.05
warmup: 0.05
ema: 0.998
jitter: 0.6
focus: 0.6

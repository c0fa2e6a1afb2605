# The recipe of the bundled change model. The baselines take it too.
model: fca-ef-lite
size: 256
batch: 32
epochs: 150
lr: 2.0e-3
backbone_lr: 0.5
weight_decay: 0.05
warmup: 0.03
ema: 0.998
zoom: 1.4
rotate: 0.5
jitter: 1.0
focus: 0.5
swap: 0.25
unchanged: 0.05
shift: 3
clouds: 0.05

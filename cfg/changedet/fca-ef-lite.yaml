# The default recipe. The bundled model adds `swap: 0.25`, which would be wrong for labels of one-way change.
model: fca-ef-lite
size: 160
batch: 8
epochs: 40
lr: 1.5e-3
backbone_lr: 0.5
frozen: 2
weight_decay: 0.05
warmup: 0.03
ema: 0.998
zoom: 1.4
rotate: 0.5
jitter: 1.0
focus: 0.6
unchanged: 0.05
shift: 3
clouds: 0.05

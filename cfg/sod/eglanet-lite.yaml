# The recipe of the bundled saliency model.
model: eglanet-lite
size: 448
batch: 32
epochs: 200
lr: 2.0e-3
backbone_lr: 0.5
weight_decay: 0.05
warmup: 0.03
ema: 0.998
alpha: 0.7
zoom: 1.35
rotate: 0.5
jitter: 0.6
val_share: 0.1

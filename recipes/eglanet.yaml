# What the runs of eglanet.sh share. The paper's own recipe is cfg/sod/eglanet.yaml.
model: eglanet
size: 288
batch: 12
validations: 6
lr: 3.0e-3
backbone_lr: 0.4
weight_decay: 0.05
warmup: 0.03
ema: 0.998
alpha: 0.7
pixel_weight: 2
zoom: 1.3
rotate: 0.3
jitter: 0.4
val_share: 0.1

# The EGLANet paper's recipe. An epoch holds all eight flips and quarter turns of each image.
model: eglanet
size: 288
batch: 8
epochs: 70
repeats: 8
validations: 70
lr: 1.0e-4
drop_every: 0.42857  # 30 of 70 epochs
alpha: 0.5
val_share: 0.2

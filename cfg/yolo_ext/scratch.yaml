# One recipe for comparing detectors from scratch on a small data set and a CPU: python -m yolo_ext.reproduce --config scratch
imgsz: 256
epochs: 12 # of eight crops an image
batch: 16
nbs: 16 # a step for each batch; the default of 64 leaves a small data set few steps
patience: 0 # every epoch runs
cache: ram
plots: false
deterministic: false

optimizer: AdamW
lr0: 0.003
cos_lr: true
momentum: 0.9
weight_decay: 0.05
warmup_epochs: 0.5
warmup_bias_lr: 0.0
cls: 1.0

auto_augment: aerial # crops at the images' own resolution, in all eight orientations
scale: [0.55, 1.15]
degrees: 10
flipud: 0.5
mosaic: 0.3
close_mosaic: 0
hsv_s: 0.4
hsv_v: 0.1

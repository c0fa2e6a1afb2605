# The lite detector's recipe for a GPU: yolo train cfg=esf-mnet-lite.yaml data=DIR/data.yaml
model: esf-mnet-lite.yaml
imgsz: 640
epochs: 60 # of eight crops an image; `time=HOURS` fits the schedule to a budget instead
batch: 32
nbs: 32
cache: ram
deterministic: false

optimizer: AdamW
lr0: 0.0015
lrf: 0.01
cos_lr: true
momentum: 0.9
weight_decay: 0.05
warmup_epochs: 2
warmup_bias_lr: 0.0
cls: 1.0

auto_augment: aerial # crops at the images' own resolution, in all eight orientations
scale: [0.22, 1.4] # of that resolution: NWPU's vehicles, about 52 px, come down to 12
degrees: 12
flipud: 0.5
fliplr: 0.5
mosaic: 0.75
mixup: 0.1
copy_paste: 0.3
close_mosaic: 3 # the last epochs see single crops, as prediction does
hsv_h: 0.03
hsv_s: 0.6
hsv_v: 0.35
bgr: 0.1 # NWPU's vehicles are mostly in false colour

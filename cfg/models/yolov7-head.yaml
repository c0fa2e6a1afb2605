# Ablation: heads at strides 4, 8 and 16.
base: yolov7.yaml

head:
  - [-1, 1, SPPCSPC, [512]] # 11

  - [-1, 1, Conv, [256]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [8, 1, Conv, [256]]
  - [[-1, -2], 1, Concat, [1]]
  - [-1, 1, ELANW, [256]] # 16: P4

  - [-1, 1, Conv, [128]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [6, 1, Conv, [128]]
  - [[-1, -2], 1, Concat, [1]]
  - [-1, 1, ELANW, [128]] # 21: P3

  - [-1, 1, Conv, [64]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [4, 1, Conv, [64]]
  - [[-1, -2], 1, Concat, [1]]
  - [-1, 1, ELANW, [64]] # 26: N2

  - [-1, 1, MPConv, [128]]
  - [[-1, 21], 1, Concat, [1]]
  - [-1, 1, ELANW, [128]] # 29: N3

  - [-1, 1, MPConv, [256]]
  - [[-1, 16], 1, Concat, [1]]
  - [-1, 1, ELANW, [256]] # 32: N4

  - [26, 1, RepBlock, [128]]
  - [29, 1, RepBlock, [256]]
  - [32, 1, RepBlock, [512]]
  - [[33, 34, 35], 1, Detect, [nc]]

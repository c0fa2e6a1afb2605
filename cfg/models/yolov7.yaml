# YOLOv7 (Wang, Bochkovskiy, Liao 2022) under Ultralytics' anchor-free head: the baseline of ESF-MNet's ablation.
nc: 80

backbone:
  - [-1, 1, Conv, [32, 3, 1]]
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 1, Conv, [64, 3, 1]]
  - [-1, 1, Conv, [128, 3, 2]]
  - [-1, 1, ELAN, [256]] # 4: C2, stride 4
  - [-1, 1, MPConv, [256]]
  - [-1, 1, ELAN, [512]] # 6: C3
  - [-1, 1, MPConv, [512]]
  - [-1, 1, ELAN, [1024]] # 8: C4
  - [-1, 1, MPConv, [1024]]
  - [-1, 1, ELAN, [1024]] # 10: C5, stride 32

head:
  - [-1, 1, SPPCSPC, [512]] # 11

  - [-1, 1, Conv, [256]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]] # 13
  - [8, 1, Conv, [256]] # 14
  - [[-1, -2], 1, Concat, [1]]
  - [-1, 1, ELANW, [256]] # 16: P4

  - [-1, 1, Conv, [128]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]] # 18
  - [6, 1, Conv, [128]] # 19
  - [[-1, -2], 1, Concat, [1]]
  - [-1, 1, ELANW, [128]] # 21: N3

  - [-1, 1, MPConv, [256]]
  - [[-1, 16], 1, Concat, [1]]
  - [-1, 1, ELANW, [256]] # 24: N4

  - [-1, 1, MPConv, [512]]
  - [[-1, 11], 1, Concat, [1]]
  - [-1, 1, ELANW, [512]] # 27: N5

  - [21, 1, RepBlock, [256]]
  - [24, 1, RepBlock, [512]]
  - [27, 1, RepBlock, [1024]]
  - [[28, 29, 30], 1, Detect, [nc]]

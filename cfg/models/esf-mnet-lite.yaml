# The bundled variant: an ImageNet MobileNetV3-Large under a narrow ESF-MNet neck, with heads at strides 4, 8 and 16.
nc: 80
activation: nn.Hardswish()
imagenet: mobilenetv3_large_100.ra_in1k # timm weights that fill the backbone when training starts
reg_max: 1 # box sides as plain distances: cheap at stride 4, and without a largest size
slim_head: [32, 64, 128]

backbone:
  # InvertedResidual: [width, hidden width, kernel, stride, squeeze-excite, ReLU]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, InvertedResidual, [16, 16, 3, 1, false, true]]
  - [-1, 1, InvertedResidual, [24, 64, 3, 2, false, true]]
  - [-1, 1, InvertedResidual, [24, 72, 3, 1, false, true]] # 3: C2, stride 4
  - [-1, 1, InvertedResidual, [40, 72, 5, 2, true, true]]
  - [-1, 2, InvertedResidual, [40, 120, 5, 1, true, true]] # 5: C3
  - [-1, 1, InvertedResidual, [80, 240, 3, 2, false, false]]
  - [-1, 1, InvertedResidual, [80, 200, 3, 1, false, false]]
  - [-1, 2, InvertedResidual, [80, 184, 3, 1, false, false]]
  - [-1, 1, InvertedResidual, [112, 480, 3, 1, true, false]]
  - [-1, 1, InvertedResidual, [112, 672, 3, 1, true, false]] # 10: C4
  - [-1, 1, InvertedResidual, [160, 672, 5, 2, true, false]]
  - [-1, 2, InvertedResidual, [160, 960, 5, 1, true, false]] # 12: C5, stride 32

head:
  # CARAFE: [width, kernel, hidden width]. EACM and RFE: [width, a branch's share]
  - [-1, 1, SPPCSPC, [160]]
  - [-1, 1, CARAFE, [96, 3, 32]]
  - [[-1, 10], 1, Concat, [1]]
  - [-1, 1, EACM, [128, 0.5]] # 16: P4

  - [-1, 1, CARAFE, [64, 3, 16]]
  - [5, 1, RFE, [64, 0.4]]
  - [[-1, -2], 1, Concat, [1]]
  - [-1, 1, VoVGSCSP, [96]] # 20: P3

  - [-1, 1, CARAFE, [32, 3, 16]]
  - [3, 1, RFE, [24]]
  - [[-1, -2], 1, Concat, [1]]
  - [-1, 1, Conv, [32]] # 24: N2

  - [-1, 1, MPConv, [32]]
  - [[-1, 20], 1, Concat, [1]]
  - [-1, 1, VoVGSCSP, [64]] # 27: N3

  - [-1, 1, MPConv, [64]]
  - [[-1, 16], 1, Concat, [1]]
  - [-1, 1, VoVGSCSP, [128]] # 30: N4

  - [24, 1, RepBlock, [32]]
  - [27, 1, RepBlock, [64]]
  - [30, 1, RepBlock, [128]]
  - [[31, 32, 33], 1, Detect, [nc]]

# ESF-MNet (Shan et al., Acta Optica Sinica 44(6), 2024) at the paper's size.
base: yolov7-eacm.yaml # for the backbone: C2 to C5 are its layers 4, 6, 8 and 10
activation: nn.Mish() # so that Conv is the paper's CBH

head:
  - [-1, 1, SPPCSPC, [512]]

  - [-1, 1, GSConv, [256]]
  - [-1, 1, CARAFE, [256]] # 13
  - [8, 1, GSConv, [256]]
  - [[-1, 13], 1, Concat, [1]]
  - [-1, 1, VoVGSCSP, [256]] # 16: P4

  - [-1, 1, GSConv, [128]]
  - [-1, 1, CARAFE, [128]] # 18
  - [6, 1, RFE, [512]]
  - [-1, 1, GSConv, [128]]
  - [[-1, 18], 1, Concat, [1]]
  - [-1, 1, VoVGSCSP, [128]] # 22: P3

  - [-1, 1, GSConv, [64]]
  - [-1, 1, CARAFE, [64]] # 24
  - [4, 1, RFE, [256]]
  - [-1, 1, GSConv, [64]]
  - [[-1, 24], 1, Concat, [1]]
  - [-1, 1, VoVGSCSP, [64]] # 28: P2, which is N2

  - [-1, 1, MPConv, [128]]
  - [[-1, 22], 1, Concat, [1]]
  - [-1, 1, VoVGSCSP, [128]] # 31: N3

  - [-1, 1, MPConv, [256]]
  - [[-1, 16], 1, Concat, [1]]
  - [-1, 1, VoVGSCSP, [256]] # 34: N4

  - [28, 1, RepBlock, [128]]
  - [31, 1, RepBlock, [256]]
  - [34, 1, RepBlock, [512]]
  - [[35, 36, 37], 1, Detect, [nc]]

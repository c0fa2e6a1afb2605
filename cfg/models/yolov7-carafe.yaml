# Ablation: CARAFE in place of nearest-neighbour upsampling.
base: yolov7.yaml
rows:
  13: [-1, 1, CARAFE, [256]]
  18: [-1, 1, CARAFE, [128]]

# Ablation: RFE on the two shallow maps that enter the neck.
base: yolov7.yaml
rows:
  14: [8, 1, RFE, [256]]
  19: [6, 1, RFE, [128]]

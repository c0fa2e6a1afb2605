# Ablation: a neck of GSConv and VoV-GSCSP.
base: yolov7.yaml
swap: {ELANW: VoVGSCSP}
rows:
  12: [-1, 1, GSConv, [256]]
  14: [8, 1, GSConv, [256]]
  17: [-1, 1, GSConv, [128]]
  19: [6, 1, GSConv, [128]]

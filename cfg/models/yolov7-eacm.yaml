# Ablation: coordinate attention in the backbone's ELAN.
base: yolov7.yaml
swap: {ELAN: EACM}

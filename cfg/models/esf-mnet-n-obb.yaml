base: esf-mnet-obb.yaml
width_multiple: 0.25

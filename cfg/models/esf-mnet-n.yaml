base: esf-mnet.yaml
width_multiple: 0.25

base: esf-mnet.yaml
rows:
  38: [[35, 36, 37], 1, OBB, [nc, 1]]

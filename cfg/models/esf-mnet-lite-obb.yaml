base: esf-mnet-lite.yaml
rows:
  34: [[31, 32, 33], 1, OBB, [nc, 1]]

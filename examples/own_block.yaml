# ESF-MNet-n with the block of own_block.py in place of its two RFE.
base: esf-mnet-n.yaml
rows:
  19: [6, 1, "own_block.py:LargeKernel", [512, 7]]
  25: [4, 1, "own_block.py:LargeKernel", [256, 9]]

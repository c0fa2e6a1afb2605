"""What the three jobs share: rasters, masks, vectors, tiling, training, checkpoints and runtimes."""

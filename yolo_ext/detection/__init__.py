"""From a scene to its boxes: decoding a tile, passing over the scene, merging and writing."""

"""Cut scenes and their labels into a training set: what `sod.prepare` and `changedet.prepare` share.

`labels` and `legend` read what was drawn, `plan` gives each part of each scene a split, and `cut` writes the tiles.
"""

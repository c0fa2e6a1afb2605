"""A stand-in for SAM and the scorers with exact results: an object is a patch of one colour on the later date.

A cluster's workers load this file with --preload.
"""

import cv2
import numpy as np

from changedet.filling import work
from changedet.filling.methods import Finding


def by_colour(dates, label, regions, segmenter, propose):
    patches = cv2.connectedComponents((dates[1, ..., 0] > 150).astype(np.uint8))[1]
    for index, region in enumerate(regions):
        added = (patches == np.median(patches[region])) & (patches > 0) & (label == 0)
        yield Finding(index, int(label[region][0]), added, 4.0 if added.any() else -4.0, 0.9 - index / 100)
    for patch in range(1, patches.max() + 1) if propose else ():
        if not label[patches == patch].any():
            yield Finding(None, 1, patches == patch, 1.0, 1)


def install(assign=setattr):
    assign(work, "from_imagery", by_colour)
    assign(work, "open_segmenter", lambda weights, device: None)


def dask_setup(worker):
    install()

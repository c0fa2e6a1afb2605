"""Saliency and change maps of whole scenes: blended, written as rasters or polygons, and summed up.

Only the light `MapOptions` is imported here, so that a command's help is instant. Start reading at `predict`.
"""

from orsikit.maps.options import MapOptions

__all__ = ["MapOptions"]

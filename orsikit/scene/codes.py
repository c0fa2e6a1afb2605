"""Open a raster whose values are codes, such as a label or a cloud mask."""

from pathlib import Path

import numpy as np
from PIL import ImageOps, PngImagePlugin

from orsikit.scene.storage import Storage, open_storage

PNG_GREY, PNG_PALETTE = 0, 3  # colour types


def open_codes(path: Path) -> Storage:
    """As `open_storage`, but a PNG keeps its palette and its nodata value, which that turns into colours and alpha."""
    storage = open_storage(path)
    if storage.palette is not None or path.suffix.lower() != ".png" or len(storage.colours) < 3:
        return storage
    with path.open("rb") as file:
        header = file.read(26)
    if not header.startswith(b"\x89PNG") or header[25] not in (PNG_GREY, PNG_PALETTE):
        return storage
    with PngImagePlugin.PngImageFile(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        kept = open_storage(np.asarray(image.convert("L") if image.mode == "1" else image))
        if image.mode == "P":
            kept.palette = np.resize(np.array(image.getpalette(), np.uint8), (256, 3))
        else:
            kept.nodata = image.info.get("transparency")
    return kept

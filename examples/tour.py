"""The three jobs on the generated sample, through the Python API: `python examples/tour.py`."""

from pathlib import Path

import changedet.predict
import sod.predict
import yolo_ext.predict
from orsikit.cli import run
from orsikit.files import free_path
from orsikit.predicting import Output
from orsikit.sample import sample_folder


def tour(*, out: Path | None = None) -> str:
    """Find objects, salient objects and change in a generated scene, with the bundled models.

    Args:
        out: The folder for the results. Without it, a new one named tour.
    """
    out = out or free_path(Path("tour"))
    before, after = (sample_folder() / f"scene-{date}.tif" for date in ("before", "after"))
    print(f"The scenes are generated, not real imagery: {before.parent}\n")
    print(yolo_ext.predict.predict(after, out=out / "boxes.gpkg", output=Output(preview=out / "boxes.png")), "\n")
    print(sod.predict.predict(after, out=out / "salient.tif", output=Output(preview=out / "salient.png")), "\n")
    page = Output(preview=out / "change.html")
    print(changedet.predict.predict(before, after, out=out / "change.tif", output=page), "\n")
    return f"Open the pictures and the page in {out}, or drag its .gpkg and .tif files into QGIS."


if __name__ == "__main__":
    run(tour)

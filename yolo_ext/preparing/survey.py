"""What was found in a data set."""

from collections.abc import Sequence

import numpy as np

from orsikit.splits import SPLITS
from orsikit.tables import format_table
from yolo_ext.boxes import Boxes
from yolo_ext.preparing.check import Part


def survey(parts: Sequence[Part], classes: Sequence[str]) -> str:
    """Images, objects and the share of ground they cover by split; counts and sizes by class."""
    objects = {split: Boxes.join(part.own_boxes for part in parts if part.split == split) for split in SPLITS}
    splits = []
    for split in SPLITS:
        if own := [part for part in parts if part.split == split]:
            covered = objects[split].areas.sum() / max(sum(part.labelled.area for part in own), 1)
            empty = sum(not len(part.own_boxes) for part in own)
            unit = "images" if all(part.window == part.grid.window for part in parts) else "blocks"
            splits.append(
                {
                    "split": split,
                    unit: len(own),
                    "empty": empty,
                    "objects": len(objects[split]),
                    "cover": f"{covered:.1%}",
                }
            )
    rows, everything = [], Boxes.join(objects.values())
    sides = np.linalg.norm(np.diff(everything.corners[:, :3], axis=1), axis=2).max(1)
    for name in classes:
        counts = {row["split"]: int((objects[str(row["split"])].classes == name).sum()) for row in splits}  # type: ignore[index]
        own_sides = sides[everything.classes == name]
        sizes = " / ".join(f"{side:.0f}" for side in np.percentile(own_sides, (0, 50, 100))) if len(own_sides) else ""
        rows.append({"class": name, **counts, "length in px (min / median / max)": sizes})
    return f"{format_table(splits)}\n\n{format_table(rows)}"

"""Gather the default detector's training set: `python recipes/detector_tiles.py --isaid DIR ... --out DIR`."""

import ast
import csv
import shutil
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import yaml

from orsikit.cli import run

SIDE = 512  # of an iSAID tile
TANK_SIDE, TANK_TILES = 384, 5  # tiles of each Airbus scene; small ones, as its ships have no labels
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_CIRCLE = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], 1)


def gather(*, isaid: Path, tanks: Path, nwpu: Path, clcd: Path, out: Path) -> Path:
    """Write images, outlines and a data.yaml. Outlines let training label what a crop shows of a cut object.

    Args:
        isaid: The iSAID tiles, with train.txt, val.txt and classes.txt.
        tanks: Airbus's oil storage tanks: images/ and annotations.csv.
        nwpu: NWPU VHR-10 with train.txt. Its negatives are empty ground: water, forest and desert.
        clcd: CLCD. Its later training images are empty ground too: farms and roofs.
        out: A new folder.
    """
    names = _lines(isaid / "classes.txt")
    for split in ("train", "val"):
        for kind in ("images", "labels"):
            (out / kind / split).mkdir(parents=True)
        for image in (isaid / line for line in _lines(isaid / f"{split}.txt")):
            shutil.copyfile(image, out / "images" / split / image.name)
            rows = [line.split() for line in _lines(image.parents[1] / "labels" / f"{image.stem}.txt")]
            # iSAID's outlines name pixels by index, which is half a pixel short of their centres.
            outlines = [(int(row[0]), np.array(row[1:], float) + 0.5 / SIDE) for row in rows]
            _write_outlines(out / "labels" / split / f"{image.stem}.txt", outlines)
    empty = [nwpu / line for line in _lines(nwpu / "train.txt") if line.startswith("negative")]
    for index, image in enumerate([*empty, *sorted((clcd / "train" / "time2").iterdir())]):
        cv2.imwrite(out / "images" / "train" / f"empty-{index}.jpg", cv2.imread(image), (cv2.IMWRITE_JPEG_QUALITY, 80))
    _cut_tanks(tanks, names.index("storage-tank"), out)
    data = {"title": "iSAID tiles", "train": "images/train", "val": "images/val", "names": dict(enumerate(names))}
    (out / "data.yaml").write_text(yaml.safe_dump(data), encoding="utf-8")
    return out


def _cut_tanks(folder: Path, class_id: int, out: Path) -> None:
    """Tiles around tanks that no earlier tile holds. A tank's outline is the ellipse in its box."""
    scenes, rng = defaultdict(list), np.random.default_rng(0)
    for row in csv.DictReader(_lines(folder / "annotations.csv")):
        scenes[row["image_id"]].append(ast.literal_eval(row["bounds"]))
    for name, bounds in scenes.items():
        pixels, boxes = np.asarray(cv2.imread(folder / "images" / f"{name}.jpg")), np.reshape(bounds, (-1, 2, 2))
        centres, unseen = boxes.mean(1), np.ones(len(boxes), bool)
        ellipses = centres[:, None] + _CIRCLE * np.diff(boxes, axis=1) / 2
        for tile in range(TANK_TILES):
            if not unseen.any():
                break
            corner = (rng.choice(centres[unseen]) - TANK_SIDE / 2).clip(0, len(pixels) - TANK_SIDE).astype(int)
            outlines = ((ellipses - corner) / TANK_SIDE).clip(0, 1)
            inside = np.ptp(outlines, axis=1).min(1) > 3 / TANK_SIDE
            unseen &= ~inside
            crop = pixels[corner[1] : corner[1] + TANK_SIDE, corner[0] : corner[0] + TANK_SIDE]
            cv2.imwrite(out / "images" / "train" / f"{name}-{tile}.jpg", crop, (cv2.IMWRITE_JPEG_QUALITY, 85))
            _write_outlines(out / "labels" / "train" / f"{name}-{tile}.txt", [(class_id, o) for o in outlines[inside]])


def _lines(path: Path) -> list[str]:
    return [line for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]


def _write_outlines(path: Path, outlines: list[tuple[int, np.ndarray]]) -> None:
    rows = (" ".join([str(id_), *(f"{value:.4f}" for value in points.clip(0, 1).flat)]) for id_, points in outlines)
    path.write_text("".join(f"{row}\n" for row in rows), encoding="utf-8")


if __name__ == "__main__":
    run(gather)

"""What a change model makes of pairs that differ without having changed: `python benchmarks/pairs.py LEVIR/val`."""

import tempfile
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import rasterio
from affine import Affine
from rasterio.vrt import WarpedVRT
from rasterio.warp import Resampling

from changedet.metrics import ChangeScores
from changedet.predict import predict
from orsikit.cli import run
from orsikit.listing import pair_folders
from orsikit.masks import decide_encoding, read_mask
from orsikit.scene import read_image
from orsikit.tables import format_table

PLACE = Affine(0.5, 0, 600_000, 0, -0.5, 3_350_000)


def measure(data: Path, *, weights: Path | None = None) -> str:
    """Predict each later image beside altered copies of itself, and each real pair with its later image altered.

    Args:
        data: A folder with A, B and label, at about 0.5 m.
        weights: The model (default: the bundled one).
    """
    rows = list(pair_folders(data / "A", data / "B", data / "label").values())
    encoding = decide_encoding([row[2] for row in rows], binary=True)
    copies: dict[str, ChangeScores] = defaultdict(ChangeScores)
    pairs: dict[str, ChangeScores] = defaultdict(ChangeScores)
    with tempfile.TemporaryDirectory() as scratch:
        for before, after, label in rows:
            earlier, later, truth = read_image(before)[0], read_image(after)[0], read_mask(label, encoding)
            first, same = _save(Path(scratch, "a.tif"), earlier), _save(Path(scratch, "b.tif"), later)
            cloud = _cloud(truth.shape)
            for name, file in _altered(later, cloud, Path(scratch)).items():
                for scores, other, changed in ((copies, same, np.zeros_like(truth)), (pairs, first, truth)):
                    found = predict(other, file, weights=weights).data
                    counted = found.valid & (cloud == 0) if name.startswith("cloud") else found.valid
                    scores[name].add(found.values[counted] > 0, changed[counted])
            found = predict(first, same, weights=weights, shift="always").data
            pairs["as it is, --shift always"].add(found.values[found.valid] > 0, truth[found.valid])
    return format_table(
        [
            {
                "later date": name,
                "change beside its original": f"{1 - copies[name].result()['oa']:.4%}" if name in copies else "",
                "F1 of the real pair": scores.result()["f1"],
            }
            for name, scores in pairs.items()
        ],
        markdown=True,
    )


def _altered(image: np.ndarray, cloud: np.ndarray, folder: Path) -> dict[str, Path]:
    height, width = cloud.shape
    versions = {
        "as it is": image,
        "shifted by 3, 2 px": cv2.warpAffine(
            image, np.array([[1.0, 0, 3], [0, 1, 2]]), (width, height), borderMode=cv2.BORDER_REFLECT
        ),
        "shifted by 20.5, -9.5 px": cv2.warpAffine(image, np.array([[1, 0, 20.5], [0, 1, -9.5]]), (width, height)),
        "brightened, x 1.4 + 20": cv2.convertScaleAbs(image, alpha=1.4, beta=20),
        "gamma 0.6": (255 * (image / 255) ** 0.6).astype(np.uint8),
        "16 bits, x 13 + 4000": image.astype(np.uint16) * 13 + 4000,
        "cloud over a tenth (scored elsewhere)": (image + (250.0 - image) * cloud[..., None]).astype(np.uint8),
    }
    files = {name: _save(folder / f"{index}.tif", pixels) for index, (name, pixels) in enumerate(versions.items())}
    coarse = cv2.resize(image, (width // 2, height // 2), interpolation=cv2.INTER_AREA)
    files["at 1 m"] = _save(folder / "coarse.tif", coarse, PLACE @ Affine.scale(2))
    with (
        rasterio.open(files["as it is"]) as source,
        WarpedVRT(source, crs="EPSG:4326", resampling=Resampling.bilinear) as warped,
    ):
        pixels = warped.read().transpose(1, 2, 0)
        files["in longitude and latitude"] = _save(folder / "warped.tif", pixels, warped.transform, warped.crs)
    return files


def _cloud(shape: tuple[int, ...]) -> np.ndarray:
    """The opacity of a round cloud with a soft rim."""
    y, x = np.indices(shape)
    radius = (0.1 * y.size / np.pi) ** 0.5
    return np.clip((radius - np.hypot(y - 0.4 * shape[0], x - 0.4 * shape[1])) / 20, 0, 1)


def _save(path: Path, pixels: np.ndarray, transform: Affine = PLACE, crs: object = "EPSG:32614") -> Path:
    height, width, count = pixels.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, crs, transform, pixels.dtype) as file:
        file.write(pixels.transpose(2, 0, 1))
    return path


if __name__ == "__main__":
    run(measure)

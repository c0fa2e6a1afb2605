"""Put overlapping tiles back together by their content, where neither names nor a map say where they were cut."""

from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import shapely
from scipy.spatial import KDTree

from orsikit.parallel import read_each
from orsikit.scene.storage import open_storage

LANDMARKS = 100  # the strongest blobs of a tile
SPACING = 15  # a landmark is the strongest blob within a square of this side
PATCH = np.array([-6, -2, 2, 6])  # where its surroundings are sampled, along each axis
MARGIN = 10  # nearer to a tile's edge, blurring changes them
MAX_DISTANCE = 0.15  # between two views of a landmark, whose descriptors have length 1
VIEWS = 5  # of a landmark in other tiles, at most
MIN_VOTES, MIN_VOTING = 3, 0.15  # landmarks that agree on an offset, and their fraction of those that it pairs up


@dataclass(frozen=True)
class TileMosaic:
    """Tiles of one size that hang together. `corners` has each one's x and y, in the order of `tiles`."""

    tiles: list[int]
    corners: np.ndarray
    size: tuple[int, int]

    def overlaps(self) -> list[tuple[int, int]]:
        """Each two tiles that share pixels, both ways round."""
        boxes = shapely.box(*self.corners.T, *(self.corners + self.size - 1).T)
        pairs = shapely.STRtree(boxes).query(boxes).T
        return [(self.tiles[one], self.tiles[two]) for one, two in pairs if one != two]

    def strips(self, count: int) -> list[list[int]]:
        """The tiles in up to `count` strips across the mosaic's longer side."""
        along = self.corners[:, np.ptp(self.corners, axis=0).argmax()]
        strip = np.searchsorted(np.sort(along), along) * count // len(along)
        return [np.array(self.tiles)[strip == number].tolist() for number in np.unique(strip)]


def find_tile_mosaics(images: dict[int, Path], size: tuple[int, int]) -> list[TileMosaic]:
    """The mosaics among numbered images of that width and height. Tiles may be re-saved, not turned or scaled."""
    found = read_each(_landmarks, images.values(), "tiles for overlap", [])
    marks = {number: found[path] for number, path in images.items() if path in found and len(found[path][0])}
    neighbours = _offsets(marks, np.array(size)) if marks else {}
    mosaics, placed = [], set[int]()
    for first in neighbours:
        if first in placed:
            continue
        tiles, corners = [first], {first: np.zeros(2, int)}
        for tile in tiles:  # grows, breadth first
            for other, offset in neighbours[tile].items():
                if other not in corners:
                    corners[other] = corners[tile] + offset
                    tiles.append(other)
        placed.update(tiles)
        mosaics.append(TileMosaic(tiles, np.array(list(corners.values())), size))
    return mosaics


def _landmarks(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Places as x and y, and a descriptor of each that brightness and contrast do not change."""
    with closing(open_storage(path)) as storage:
        values = storage.read(range(1, min(len(storage.colours), 3) + 1), storage.grid.window).astype(np.float32)
    grey = np.nan_to_num(values[..., values.shape[2] // 2], posinf=0, neginf=0).clip(-1e9, 1e9)
    smooth = cv2.GaussianBlur(grey, (9, 9), 1.5)
    blobs = np.abs(smooth - cv2.GaussianBlur(grey, (15, 15), 3))
    peaks = (blobs == cv2.dilate(blobs, np.ones((SPACING, SPACING)))) & (blobs > 0.01 * grey.std(dtype=np.float64))
    rows, columns = np.add(np.nonzero(peaks[MARGIN:-MARGIN, MARGIN:-MARGIN]), MARGIN)
    strongest = np.argsort(-blobs[rows, columns], kind="stable")[:LANDMARKS]
    rows, columns = rows[strongest], columns[strongest]
    patches = smooth[rows[:, None, None] + PATCH[:, None], columns[:, None, None] + PATCH].reshape(-1, len(PATCH) ** 2)
    patches -= patches.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(patches, axis=1)
    return np.column_stack([columns, rows])[lengths > 0], patches[lengths > 0] / lengths[lengths > 0, None]


def _offsets(marks: dict[int, tuple[np.ndarray, np.ndarray]], size: np.ndarray) -> dict[int, dict[int, np.ndarray]]:
    """For each tile, where the corners of those that overlap it lie in its own pixels."""
    owners = np.repeat(list(marks), [len(places) for places, _ in marks.values()])
    places, descriptors = map(np.concatenate, zip(*marks.values(), strict=True))
    tree = KDTree(descriptors)
    distances, near = tree.query(descriptors, VIEWS + 1, eps=2, distance_upper_bound=2 * MAX_DISTANCE, workers=-1)
    one, rank = np.nonzero(distances <= MAX_DISTANCE)
    two = near[one, rank]
    ballots = np.column_stack([owners[one], owners[two], places[one] - places[two]])
    # At no offset lie copies, which are found elsewhere, and a logo in every picture's corner.
    valid = (owners[one] != owners[two]) & ballots[:, 2:].any(axis=1)
    ballots, votes = np.unique(ballots[valid], axis=0, return_counts=True)
    neighbours: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    for index in np.argsort(-votes, kind="stable")[: np.count_nonzero(votes >= MIN_VOTES)]:
        (first, second), offset = ballots[index, :2].tolist(), ballots[index, 2:]
        moved = marks[first][0] - offset, marks[second][0] + offset
        shared = min(((xy >= MARGIN) & (xy < size - MARGIN)).all(axis=1).sum() for xy in moved)
        if second not in neighbours.get(first, ()) and votes[index] >= MIN_VOTING * shared:
            neighbours[first][second], neighbours[second][first] = offset, -offset
    return dict(neighbours)

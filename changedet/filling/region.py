"""The evidence about one labelled region: which of SAM's masks fits it, where it goes on, and whether it does at all.

Each of the three steps is a table of measurements, which a scorer turns into odds for the next.
"""

import cv2
import numpy as np
from scipy import ndimage, special

from changedet.filling.candidates import means, measure, segment
from changedet.filling.sam import BOTTOM_RIGHT, INSIDE, PADDING, TOP_LEFT
from changedet.filling.view import SIDE, View, attached, blur, distance_to

LIKELY = 0.45  # a pixel raises the expected IoU once its probability passes about half the IoU


class Region:
    """A connected part of a view's label, and SAM's masks for it."""

    def __init__(self, view: View, mask: np.ndarray) -> None:
        self.view, self.class_id, self.area = view, int(view.label[mask][0]), int(mask.sum())
        self.size = float(np.sqrt(self.area))
        x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
        reach = round(self.size + 20)
        self.box = np.s_[max(y - reach, 0) : y + height + reach, max(x - reach, 0) : x + width + reach]
        self.mask, self.free = mask[self.box], view.free[self.box]
        self.candidates = segment(view, _prompts(mask), self.box)
        like = view.likeness(mask)
        self.like = like[:, :, *self.box]
        self.enclosed = ndimage.binary_fill_holes(self.mask) & ~self.mask
        hull = cv2.convexHull(cv2.findNonZero(self.mask.astype(np.uint8)))
        self.hull = cv2.fillConvexPoly(np.zeros(self.mask.shape, np.uint8), hull, 1) > 0

        masks = self.candidates.logits > 0
        covered, areas = (masks & self.mask).sum((1, 2)), masks.sum((1, 2)) + 1
        self.agreement = covered / (areas + self.area - covered)
        rank = np.arange(len(masks))
        self.mask_table = np.column_stack([
            measure(view, self.candidates, mask, self.class_id, like),
            covered / self.area,
            covered / areas,
            np.log(areas / self.area).clip(-2, 4),
            np.full(len(masks), np.log(self.size)),
            np.eye(4)[rank % 4],
            rank // 4 % 2,
        ]).astype(np.float32)  # fmt: skip

    def pixel_table(self, mask_odds: np.ndarray) -> np.ndarray:
        """H x W x measurements over the box, given each mask's score. The date with the best mask comes first."""
        view, box, logits, dates = self.view, self.box, self.candidates.logits, self.candidates.dates
        best = int(mask_odds.argmax())
        order = [dates[best], 1 - dates[best]]
        soft = special.expit(logits)
        odds = [4 * mask_odds, mask_odds, *(np.where(dates == date, 2 * mask_odds, -np.inf) for date in order)]
        votes = np.tensordot(special.softmax(odds, axis=1).astype(np.float32), soft, 1)
        looks = np.concatenate([view.probe(self.class_id)[None, *box], view.change[:, *box], *self.like[order]])
        looks -= means(looks, self.mask[None])[0, :, None, None]
        edges = view.edges[order][:, *box]
        distance, nearest = ndimage.distance_transform_edt(~self.mask, return_indices=True)
        thickness = float(distance_to(~self.mask).max())

        # What lies on the straight way from the region to the pixel: an edge there ends the object.
        here = np.indices(self.mask.shape)
        way = [np.rint(nearest + share * (here - nearest)).astype(np.intp) for share in (0, 0.2, 0.4, 0.6, 0.8)]
        crossed = np.stack([np.stack([*edges, -votes[0]])[:, *place] for place in way]).max(0)

        # What the nearest stretch of the outline is like.
        inner, outer = self.mask & (distance_to(~self.mask) <= 4), self.free & (distance > 1) & (distance <= 5)
        outline = self.free & (distance <= 1.5)
        colours = [blur(view.colours[date][box], 1) for date in order]
        apart = [np.linalg.norm(colour - self._near(colour, inner, 3)[*nearest], axis=-1) for colour in colours]
        beyond = np.dstack([votes[0], looks[0], looks[4], *apart])
        sigma = 2 + self.size / 8
        stretch = np.dstack([self._near(np.dstack(edges), outline, sigma), self._near(beyond, outer, sigma)])

        all_round = self.free & ~self.enclosed
        self.summary = np.concatenate([
            special.expit([mask_odds[dates == date].max() for date in order]),
            [self.agreement[best], self.agreement.max(), self.agreement[np.arange(len(dates)) // 4 % 2 == 0].max()],
            [np.sqrt(self.enclosed.sum() / self.area).clip(0, 1), self.area / self.hull.sum(), np.log(self.size)],
            means(edges, (outline & all_round)[None])[0] - means(edges, (inner | outer)[None])[0],
            means(beyond.transpose(2, 0, 1), (outer & all_round)[None])[0],
        ])  # fmt: skip
        self.maps = np.concatenate([votes[:2], looks, edges, apart])
        self.distance = distance
        maps = [
            *self.maps,
            *votes[2:],
            np.tanh(logits[best] / 6),
            blur(votes[0], 3),
            *(blur(difference, 3) for difference in apart),
            *crossed,
            *stretch[*nearest].transpose(2, 0, 1),
            np.log1p(distance),
            np.minimum(distance / self.size, 3),
            np.log1p(distance / thickness),
            np.log1p(distance_to((view.label[box] == self.class_id) & ~self.mask).clip(0, 20)),
            self.enclosed,
            self.hull,
            blur(self.mask, sigma * 1.5),
            *(np.broadcast_to(value, distance.shape) for value in self.summary),
        ]
        return np.stack(maps, -1, dtype=np.float32)

    def growth(self, pixel_odds: np.ndarray) -> np.ndarray:
        """The pixels of the box that the region gains if it is incomplete."""
        likely = blur(np.where(self.mask, 0.8, special.expit(pixel_odds)), 0.8) > LIKELY
        return attached(likely & self.free, self.mask) & ~self.mask

    def region_row(self, pixel_odds: np.ndarray) -> np.ndarray:
        """Whether the label or the grown region is the better outline. Follows `pixel_table`."""
        added = self.growth(pixel_odds)
        beyond = distance_to(self.mask | added)
        outside = self.free & ~added
        old_outline, new_outline = self.free & (self.distance <= 1.5), outside & (beyond <= 1.5)
        zones = np.stack([added, old_outline, new_outline, outside & (beyond > 1.5) & (beyond <= 6)])
        maps = np.concatenate([special.expit(pixel_odds)[None], self.maps])
        shares = [
            np.log1p(added.sum() / self.area),
            (added & self.enclosed).sum() / max(added.sum(), 1),
            (added & (self.distance > 2.5)).sum() / max(added.sum(), 1),
            (added & old_outline).sum() / max(old_outline.sum(), 1),
        ]
        return np.concatenate([self.summary, shares, means(maps, zones).ravel()]).astype(np.float32)

    @staticmethod
    def _near(maps: np.ndarray, where: np.ndarray, sigma: float) -> np.ndarray:
        """The local mean of H x W x M maps over the pixels `where`."""
        step = max(int(sigma / 2), 1)  # a wide blur costs less at a lower resolution
        weighted = np.dstack([maps * where[..., None], where]).astype(np.float32)
        small = cv2.resize(weighted, [-(-side // step) for side in where.shape[::-1]], interpolation=cv2.INTER_LINEAR)
        smooth = cv2.resize(blur(small, sigma / step), where.shape[::-1])
        return smooth[..., :-1] / (smooth[..., -1:] + 1e-4)


def inner_points(mask: np.ndarray, count: int) -> np.ndarray:
    """Points (x, y) that lie deep inside a mask and far from each other."""
    depth = distance_to(~np.pad(mask, 1))[1:-1, 1:-1]
    places = np.argwhere(depth >= depth.max() / 2)
    chosen = [places[depth[*places.T].argmax()]]
    while len(chosen) < count:
        chosen.append(places[np.linalg.norm(places[:, None] - np.array(chosen), axis=2).min(1).argmax()])
    return np.array(chosen)[:, ::-1] + 0.5


def _prompts(mask: np.ndarray) -> np.ndarray:
    """Points alone, which let SAM find the object's own extent, and points in a loose box."""
    points = [(*point, INSIDE) for point in inner_points(mask, 4)]
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    slack = 1 + np.sqrt(mask.sum()) / 6
    corners = (x - slack, y - slack, TOP_LEFT), (x + width + slack, y + height + slack, BOTTOM_RIGHT)
    return np.clip([[*points, (0, 0, PADDING)], [*points[:3], *corners]], (0, 0, PADDING), SIDE) / (SIDE, SIDE, 1)

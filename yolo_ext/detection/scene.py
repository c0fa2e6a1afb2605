"""One scene's boxes, from tiles to files."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import shapely

from orsikit import vectors
from orsikit.errors import OrsiError
from orsikit.listing import class_key
from orsikit.metadata import Metadata
from orsikit.plots.backdrops import Backdrops
from orsikit.plots.preview import class_colour, is_page, preview_grid, write_preview
from orsikit.plots.shapes import Shapes
from orsikit.predicting.blocks import map_blocks
from orsikit.predicting.jobs import Job
from orsikit.predicting.provenance import describe
from orsikit.predicting.results import Prediction, Summary
from orsikit.predicting.tally import Tally
from orsikit.predicting.view import View
from orsikit.runtime import Predictor
from orsikit.scene import Grid, Reading, Scene, open_scene
from yolo_ext.boxes import Boxes
from yolo_ext.detection.coco_ids import choose_ids
from yolo_ext.detection.options import Detection
from yolo_ext.detection.outlines import outlines_of
from yolo_ext.detection.tiled import TiledDetector
from yolo_ext.detection.writers import COLLECTIONS, box_features, write_collection
from yolo_ext.labels.records import Labels


def detect(predictor: Predictor, reading: Reading, options: Detection, job: Job) -> Prediction:
    """Open a scene, cut it into tiles, run the network on them, merge the boxes and write them.

    Args:
        predictor: The network, which normalises the scene's uint8 pixels itself.
        reading: How to open the scene.
        options: The tiles, thresholds and classes.
        job: The image, and the names of the outputs.

    Returns:
        The summary, and as `data` the `Boxes` in the image's pixels.
    """
    info, out = predictor.info, job.target(".geojson")
    classes = wanted_classes(options.classes, info.classes)
    image, coco_ids = job.files[0] if job.files else Path(job.name), None
    if job.alone and out and out.suffix.lower() == ".json":
        coco_ids = choose_ids({job.name: image}, info.classes, None)
    with open_scene(job.images[0], reading, info) as scene:
        grid, tally = scene.raster.grid, Tally(job, scene, classes)
        if out:
            vectors.check_format(out, grid)
        if out and out.suffix.lower() in COLLECTIONS and (sensor := scene.raster.sensor):
            raise OrsiError(
                f"{scene.name} is warped by its {sensor.kind}, so boxes by pixel would not fit; write a .gpkg"
            )

        # Tiles, then the network: block by block.
        detector = TiledDetector(scene, predictor, options, job.stopwatch)
        with map_blocks(detector.predict_block, detector.blocks, job, scene, predictor.batch) as results:
            # Merge.
            boxes = _regridded(detector.merge(results), detector.whole, grid)
            boxes = _asked_for(boxes[np.isin(boxes.classes, classes)], scene)
            if options.outlines:
                from yolo_ext.detection.outlining import load_segmenter, outline_boxes  # slow to import

                boxes = outline_boxes(scene, boxes, load_segmenter(options.sam, predictor.compute.device))
            ids = np.array([classes.index(name) for name in boxes.classes], int)
            placed = _regridded(boxes, grid, scene.output_grid)
            tally.add_objects(placed.corners.mean(1), ids, boxes.scores.round(5))
            tally.add_coverage(detector.gapless)

            # Write.
            colours = [class_colour(info.classes.index(name)) for name in classes]
            metadata = describe(job, scene, predictor, detector.threshold, options, classes, colours)
            summary = tally.summary(detector.threshold, out, metadata, scene.notes)
            features, preview = box_features(placed, scene.output_grid), job.output.preview
            if preview and is_page(preview):
                from orsikit.plots.viewer import write_viewer

                (shapes := Shapes()).add(features)
                write_viewer(Path(preview), job, scene, shapes, tally, summary)
            elif preview:
                _draw(Path(preview), job, scene, boxes, summary, metadata)
            if out and out.suffix.lower() in COLLECTIONS:
                labels = Labels(out, job.name, boxes, size=(grid.width, grid.height), image=image)
                write_collection(out, [labels], info.classes, coco_ids)
            elif out:
                vectors.write_vectors(out, features, scene.output_grid, metadata, tally.zone_figures)
        view = View.of(job, scene, partial(list, [features]), tally.zone_figures()) if job.alone or not out else None
    return Prediction(summary, boxes, view)


def wanted_classes(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """Those of a model's classes that `names` mean, whatever their case and separators. No names mean all."""
    keys = {class_key(name): name for name in names}
    if unknown := [name for key, name in keys.items() if key not in map(class_key, known)]:
        raise OrsiError(f"--classes: the model knows no {unknown[0]}; choose from {', '.join(known)}")
    return [name for name in dict.fromkeys(known) if not keys or class_key(name) in keys]


def draw_boxes(picture: np.ndarray, boxes: Boxes, colour: tuple[int, int, int], thickness: int = 1) -> None:
    """Outline boxes on a picture, in place.

    Args:
        picture: Uint8 H x W x 3.
        boxes: In the picture's pixels.
        colour: Red, green and blue.
        thickness: Of the line, in pixels.
    """
    outlines = [np.rint((shapely.get_coordinates(one) - 0.5) * 16).astype(np.int32) for one in outlines_of(boxes)]
    cv2.polylines(picture, outlines, True, colour, thickness, cv2.LINE_AA, shift=4)


def _regridded(boxes: Boxes, source: Grid, target: Grid) -> Boxes:
    """Boxes in the pixels of another grid that is a window or a resampling of the same image."""
    relation = ~target.transform @ source.transform
    return boxes if source == target else boxes.moved(scale=(relation.a, relation.e), offset=(relation.c, relation.f))


def _asked_for(boxes: Boxes, scene: Scene) -> Boxes:
    """Those whose centre lies in the window and the area of interest."""
    centres = _regridded(boxes, scene.raster.grid, scene.output_grid).corners.mean(1)
    wanted = ((centres >= 0) & (centres < scene.output_grid.shape[::-1])).all(1)
    if scene.aoi:
        wanted &= shapely.intersects_xy(shapely.union_all(scene.aoi.geometries), *boxes.corners.mean(1).T)
    return boxes[wanted]


def _draw(path: Path, job: Job, scene: Scene, boxes: Boxes, summary: Summary, metadata: Metadata) -> None:
    with Backdrops(scene, job.images) as backdrops:
        (picture,), legend = backdrops(preview_grid(scene)), {}
    boxes = _regridded(boxes, scene.raster.grid, preview_grid(scene))
    for name, count in summary.counts.items():
        if count:
            legend[f"{name}: {count:,}"] = metadata.rgb(name)
            own = boxes[boxes.classes == name]
            draw_boxes(picture, own, metadata.rgb(name), 2 if np.median(own.lengths) > 30 else 1)
    write_preview(path, [picture], summary.findings()[-1] if legend else "; ".join(summary.findings()), legend)

"""The `ModelInfo` that a detector carries: as text in its checkpoint, and as metadata in its exports."""

import dataclasses
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ultralytics.utils.metrics import smooth

from orsikit.weights.model_info import METADATA_KEY, ModelInfo

DEFAULT_THRESHOLD = 0.25  # Ultralytics' own


def model_info(network: Any, source: Path) -> ModelInfo:
    """What training stored, or for a stock or untrained model what can be told from the network."""
    if stored := getattr(network, METADATA_KEY, None):
        return ModelInfo.from_json(stored, source, "yolo_ext")
    return _plain_info(network, dict(network.args)["imgsz"])


def store_info(network: Any, size: int, data: dict[str, Any], boxes: Any) -> None:
    """Record a data set's resolution, bands and title, and the score at which validation's mean F1 peaked.

    Args:
        network: Gets the settings as an attribute, which its checkpoint keeps.
        size: The side of its input, in pixels.
        data: The content of the `data.yaml`.
        boxes: Ultralytics' box metrics from validation.
    """
    info, gsd = _plain_info(network, size), data.get("gsd")
    if len(boxes.ap) and boxes.f1_curve.any():
        peak = boxes.px[smooth(boxes.f1_curve.mean(0), 0.1).argmax()]
        info = dataclasses.replace(info, threshold=max(round(float(peak), 3), 0.01))
    ends: list[Any] = gsd if isinstance(gsd, list) else [gsd]
    info = dataclasses.replace(
        info,
        gsd=(min(ends), max(ends)) if gsd else None,
        band_order=tuple(data.get("band_order", ())) or None,
        stretch=",".join(map(str, stretch)) if isinstance(stretch := data.get("stretch"), list) else stretch,
        file_layout=str(data.get("file_layout", "")),
        trained_on=str(data.get("title", "")),
    )
    setattr(network, METADATA_KEY, info.to_json())


def stamp_metadata(exporter: Any) -> None:
    """Add the settings to what Ultralytics writes into every export."""
    info = dataclasses.replace(model_info(exporter.model, exporter.file), size=max(exporter.imgsz))
    # `yolo_ext.predict` sends single tiles and does its own NMS. Another key makes it refuse any other graph.
    usable = not exporter.args.nms and (exporter.args.batch == 1 or exporter.args.dynamic)
    exporter.metadata[METADATA_KEY if usable else f"{METADATA_KEY}_for_yolo"] = info.to_json()


def stamp_openvino(exporter: Any, folder: Path) -> None:
    """Put the settings into the `.xml` too, where OpenVINO keeps an ONNX file's, so that it works without the YAML."""
    if settings := exporter.metadata.get(METADATA_KEY):
        file = folder / f"{exporter.file.stem}.xml"
        tree = ElementTree.parse(file)
        framework = ElementTree.SubElement(tree.findall("rt_info")[0], "framework")
        ElementTree.SubElement(framework, METADATA_KEY, value=settings)
        tree.write(file, encoding="utf-8", xml_declaration=True)


def _plain_info(network: Any, size: int | list[int]) -> ModelInfo:
    bands = network.yaml.get("channels", 3)
    return ModelInfo(
        task="yolo_ext",
        model=Path(network.yaml.get("yaml_file", "yolo")).stem,
        classes=tuple(network.names.values()),
        size=size if isinstance(size, int) else max(size),
        bands=bands,
        mean=(0.0,) * bands,
        std=(1.0,) * bands,
        threshold=DEFAULT_THRESHOLD,
    )

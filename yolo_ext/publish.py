"""Make a trained detector fit to hand on."""

import io
import math
from dataclasses import replace
from pathlib import Path

from orsikit.cli import run
from orsikit.errors import OrsiError
from orsikit.files import atomic, claim_file
from orsikit.weights.model_info import METADATA_KEY
from yolo_ext.weights import find_weights


def publish(
    weights: Path | str,
    *,
    out: Path | str,
    size: int | None = None,
    threshold: float | None = None,
    finest: float | None = None,
    upright_squares: bool = False,
    model: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Copy a checkpoint in half precision, without its optimizer, its history or a path of this machine.

    The classes, threshold, ground resolution and data set's title stay. The bundled weights are made this way.

    Args:
        weights: A checkpoint, or a run's folder.
        out: The .pt file to write.
        size: The image and tile size for prediction, where training ran on smaller crops.
        threshold: The score from which a box counts by default, in place of the one that training stored.
        finest: The finest ground resolution that suits the model, in metres a pixel, in place of the range that
            training stored. Prediction then shrinks far finer scenes to it, and enlarges none.
        upright_squares: Make nearly square boxes horizontal, in a PhaseOBB model. For labels that are the smallest
            rectangles around outlines, whose angle around a tank or a plane is an accident.
        model: FILE.py:NAME of your own block, for weights trained with one.
        overwrite: Replace an existing file.

    Returns:
        The file written.
    """
    import torch

    from yolo_ext.bridge.loading import open_checkpoint
    from yolo_ext.bridge.settings import model_info
    from yolo_ext.detection.options import Detection

    Detection(threshold=threshold)  # refuses what prediction would
    if size is not None and size < 32:
        raise OrsiError(f"--size must be at least 32 pixels, but got {size}")
    if finest is not None and not 0 < finest < math.inf:
        raise OrsiError(f"--finest is {finest}; give metres a pixel, above 0")
    source, out = find_weights(weights), Path(out)
    if out.suffix != ".pt":
        raise OrsiError(f"{out}: publish writes a checkpoint; end --out in .pt, or use `yolo export`")
    with claim_file(out, inputs=[source], overwrite=overwrite):
        network, checkpoint = open_checkpoint(source, model)
        if upright_squares:
            if not hasattr(network.model[-1], "upright_squares"):
                raise OrsiError(f"{source} has no PhaseOBB head; leave --upright-squares out")
            network.model[-1].upright_squares = True
        network.args = {key: network.args[key] for key in ("task", "imgsz", "single_cls")}
        network.args["imgsz"] = size or network.args["imgsz"]
        info = model_info(network, source)
        info = replace(info, size=size or info.size, threshold=threshold or info.threshold)
        if finest:
            info = replace(info, gsd=(finest, math.inf))
        setattr(network, METADATA_KEY, info.to_json())
        network.yaml["yaml_file"] = Path(network.yaml["yaml_file"]).name
        network.criterion = network.pt_path = None
        network.set_head_attr(anchors=torch.empty(0), strides=torch.empty(0), shape=None)  # cached by validation
        kept: dict[str, object] = {
            key: checkpoint[key] for key in ("date", "version", "license", "train_metrics") if key in checkpoint
        }
        kept |= {"model": network.half().requires_grad_(False), "train_args": network.args}
        torch.save(kept, buffer := io.BytesIO())  # PyTorch's own writer reports a full disk as a RuntimeError
        with atomic(out) as scratch:
            scratch.write_bytes(buffer.getbuffer())
    return out


if __name__ == "__main__":
    run(publish)

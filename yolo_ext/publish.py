"""Make a trained detector fit to hand on."""

from dataclasses import replace
from pathlib import Path

from orsikit.cli import run
from orsikit.files import atomic, guard_output
from orsikit.model_info import METADATA_KEY
from yolo_ext.weights import find_weights


def publish(weights: Path | str, *, out: Path | str, size: int | None = None, overwrite: bool = False) -> Path:
    """Copy a checkpoint in half precision, without its optimizer, its history or a path of this machine.

    The classes, threshold, ground resolution and data set's title stay. The bundled weights are made this way.

    Args:
        weights: A checkpoint, or a run's folder.
        out: The .pt file to write.
        size: The image and tile size for prediction, where training ran on smaller crops.
        overwrite: Replace an existing file.
    """
    import torch

    from yolo_ext.bridge.settings import model_info, open_checkpoint

    source, out = find_weights(weights), Path(out)
    guard_output(out, inputs=[source], overwrite=overwrite)
    network, checkpoint = open_checkpoint(source)
    network.args = {key: network.args[key] for key in ("task", "imgsz", "single_cls")}
    if size:
        network.args["imgsz"] = size
        setattr(network, METADATA_KEY, replace(model_info(network, source), size=size).to_json())
    network.yaml["yaml_file"] = Path(network.yaml["yaml_file"]).name
    network.criterion = network.pt_path = None
    network.set_head_attr(anchors=torch.empty(0), strides=torch.empty(0), shape=None)  # cached by validation
    kept: dict[str, object] = {
        key: checkpoint[key] for key in ("date", "version", "license", "train_metrics") if key in checkpoint
    }
    kept |= {"model": network.half().requires_grad_(False), "train_args": network.args}
    with atomic(out) as scratch:
        torch.save(kept, scratch)
    return out


if __name__ == "__main__":
    run(publish)

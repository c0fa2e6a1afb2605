"""Make a trained detector fit to hand on."""

from pathlib import Path

from orsikit.cli import run
from orsikit.files import atomic, guard_output
from yolo_ext.weights import find_weights


def publish(weights: Path | str, *, out: Path | str, overwrite: bool = False) -> Path:
    """Copy a checkpoint in half precision, without its optimizer, its history or a path of this machine.

    The classes, threshold, ground resolution and data set's title stay. The bundled weights are made this way.

    Args:
        weights: A checkpoint, or a run's folder.
        out: The .pt file to write.
        overwrite: Replace an existing file.
    """
    import torch

    from yolo_ext.bridge.settings import open_checkpoint

    source, out = find_weights(weights), Path(out)
    guard_output(out, inputs=[source], overwrite=overwrite)
    network, checkpoint = open_checkpoint(source)
    network.args = {key: network.args[key] for key in ("task", "imgsz", "single_cls")}
    network.yaml["yaml_file"] = Path(network.yaml["yaml_file"]).name
    network.criterion = network.pt_path = None
    network.set_head_attr(anchors=torch.empty(0), strides=torch.empty(0), shape=None)  # cached by validation
    kept = {key: checkpoint[key] for key in ("date", "version", "license", "train_metrics") if key in checkpoint}
    with atomic(out) as scratch:
        torch.save({**kept, "model": network.half().requires_grad_(False), "train_args": network.args}, scratch)
    return out


if __name__ == "__main__":
    run(publish)

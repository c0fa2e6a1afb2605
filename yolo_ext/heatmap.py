"""Draw where a detector's layers respond in an image."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orsikit.cli import run
from orsikit.errors import OrsiError
from orsikit.files import claim_file
from orsikit.scene import Reading
from yolo_ext.weights import find_weights, load_network

if TYPE_CHECKING:
    import numpy as np

CELL = 480  # longer side of one picture in the sheet


def heatmap(
    image: Path | str,
    *,
    out: Path | str,
    weights: Sequence[Path | str] = (),
    layers: Sequence[str] = (),
    size: int = 1024,
    model: str | None = None,
    overwrite: bool = False,
    reading: Reading = Reading(),
) -> Path:
    """Draw feature heat maps over an image: a row for each model, a column for each layer.

    Heat is the distance of a place's feature vector from the image's median one, so it marks what stands out.

    Args:
        image: An image or a scene.
        out: The picture to write, a .png, .jpg or .pdf.
        weights: One or more checkpoints or runs' folders. Without it, the bundled detector.
        layers: Numbers from the model's layer table, or parts of a layer as in 16.attention. By default the three
            layers that feed the head.
        size: A larger image is shrunk to this side; --window picks a part of it instead.
        model: FILE.py:NAME of your own block, for weights trained with one.
        overwrite: Replace an existing picture.

    Returns:
        The picture written.
    """
    from orsikit.scene import open_scene
    from orsikit.scene.resample import fill_gaps

    out, files = Path(out), [find_weights(name) for name in weights] or [find_weights(None)]
    if out.suffix.lower() not in (".png", ".jpg", ".pdf"):
        raise OrsiError(f"{out}: a heat map is a picture; end --out with .png, .jpg or .pdf")
    if size < 32:
        raise OrsiError(f"--size must be at least 32 pixels, but got {size}")
    with claim_file(out, inputs=[Path(image), *files, *reading.files], overwrite=overwrite):
        rows = []
        for file, name in zip(files, weights or [files[0].name], strict=True):
            network, info = load_network(file, model)
            with open_scene(image, reading, info) as scene:
                pixels = fill_gaps(*scene.read_on(scene.grid.fitted(size)))
            rows.append((str(name), pixels, layer_heat(network, pixels, layers)))
        _draw(out, rows)
    return out


def layer_heat(network: Any, pixels: "np.ndarray", layers: Sequence[str | int] = ()) -> dict[str, "np.ndarray"]:
    """For each layer, by a title, heat in 0..1 at the size of `pixels` (uint8 RGB, H x W x 3)."""
    import torch
    from torch.nn import functional as F

    known = {name: module for name, module in network.model.named_modules() if name}
    names = [str(layer) for layer in layers or network.model[-1].f]
    if unknown := [name for name in names if name not in known]:
        last = len(network.model) - 2
        raise OrsiError(f"the model has no layer {unknown[0]}; give 0 to {last}, or a part as in 0.conv")
    outputs: dict[object, Any] = {}
    hooks = [known[name].register_forward_hook(lambda layer, _, y: outputs.update({layer: y})) for name in names]
    height, width = pixels.shape[:2]
    batch = F.pad(torch.tensor(pixels).permute(2, 0, 1)[None] / 255, (0, -width % 32, 0, -height % 32), "replicate")
    with torch.no_grad():
        network(batch)
    for hook in hooks:
        hook.remove()
    heats = {}
    for name in names:
        features = outputs.get(known[name])
        if not isinstance(features, torch.Tensor) or features.ndim != 4:
            raise OrsiError(f"layer {name} gives no feature map; choose one before it, or a part of it")
        median = features.flatten(2).median(2).values[..., None, None]
        distance = (features - median).norm(dim=1, keepdim=True)
        heat = F.interpolate(distance, batch.shape[2:], mode="bilinear")[0, 0, :height, :width]
        heat = (heat - heat.min()) / (heat.max() - heat.min()).clamp(min=1e-12)
        heats[f"{name}: {type(known[name]).__name__}, stride {batch.shape[2] // features.shape[2]}"] = heat.numpy()
    return heats


def _draw(out: Path, rows: Sequence[tuple[str, "np.ndarray", dict[str, "np.ndarray"]]]) -> None:
    from orsikit.plots.figures import drawing, shorten
    from orsikit.plots.pictures import as_rgb

    shape, columns = rows[0][1].shape[:2], 1 + max(len(heats) for *_, heats in rows)
    height, width = (max(CELL * side // max(shape), CELL // 2) for side in shape)
    with drawing(out, columns * (width + 10), len(rows) * (height + 36)) as figure:
        figure.set_layout_engine("constrained")
        for line, (name, pixels, heats) in zip(figure.subplots(len(rows), columns, squeeze=False), rows, strict=True):
            for axes in line:
                axes.set_axis_off()
            line[0].imshow(as_rgb(pixels))
            line[0].set_title(shorten(name, width // 10))
            for axes, (title, heat) in zip(line[1:], heats.items(), strict=False):
                axes.imshow(pixels.mean(2), cmap="gray", vmin=0, vmax=255)
                axes.imshow(heat, cmap="turbo", vmin=0, vmax=1, alpha=0.55)
                axes.set_title(title)


if __name__ == "__main__":
    run(heatmap)

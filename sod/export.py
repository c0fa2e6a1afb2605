"""Export a saliency model to ONNX or OpenVINO."""

from pathlib import Path

from orsikit.cli import run
from orsikit.runtime.zoo import ExportFormat
from sod.weights import ZOO


def export(
    *,
    weights: Path | str | None = None,
    out: Path | str | None = None,
    format: ExportFormat | None = None,
    model: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Export a saliency model, with its normalisation and settings, for `predict --weights` or another program.

    Args:
        weights: A bundled model's name, a checkpoint or a run folder. Without it, the default bundled model.
        out: An .onnx, an .xml, or a .safetensors for weights in half precision. Without it, a file beside them.
        format: The kind of file, where --out is not given. By default onnx.
        model: FILE.py:NAME of your own network, for weights trained with one.
        overwrite: Replace an earlier export.

    Returns:
        The file that was written.
    """
    return ZOO.export(weights, out, format, model, overwrite)


if __name__ == "__main__":
    run(export)

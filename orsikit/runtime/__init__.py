"""Run a trained network in PyTorch, ONNX Runtime or OpenVINO, behind one call."""

from orsikit.runtime.predictor import Compute, Predictor, open_predictor

__all__ = ["Compute", "Predictor", "open_predictor"]

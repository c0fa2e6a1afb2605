"""Which number format a network gets, and that each format computes the same network."""

import importlib
import os
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import openvino
import pytest
import torch
from torch import nn

from orsikit.errors import OrsiError
from orsikit.files import cache_folder
from orsikit.runtime import Compute, compiled, open_predictor, predictor
from orsikit.runtime.export import write_onnx
from orsikit.runtime.int8 import measure_inputs
from orsikit.runtime.precision import Checked, cpu_precisions
from orsikit.weights.model_info import ModelInfo

ROOT = Path(__file__).parents[2]
INFO = ModelInfo("sod", "small", ("background", "object"), 32, mean=(0.5,) * 3, std=(0.25,) * 3)
PIXELS = np.random.default_rng(0).integers(256, size=(8, 32, 48, 3), dtype=np.uint8)
ALL = {"float32", "int8", "bfloat16", "int8-bfloat16"}


def load(*_):
    """Each kind of convolution, on channels whose ranges differ a hundredfold, and logits that are upsampled."""
    torch.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, 2, 1), nn.Hardswish(), nn.Conv2d(16, 32, 1), nn.ReLU()),
        *(nn.Conv2d(32, 32, 3, 1, 1, groups=32), nn.Hardswish(), nn.Conv2d(32, 16, 3, 1, 1), nn.ReLU()),
        *(nn.Conv2d(16, 1, 1), nn.Upsample(scale_factor=2, mode="bilinear")),
    ).requires_grad_(False)
    gains = torch.logspace(-1, 1, 32)
    network[2].weight *= gains[:, None, None, None]
    network[2].bias *= gains
    network[4].weight /= gains[:, None, None, None]
    network[8].weight *= 100
    return network, INFO


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    write_onnx(*load(), folder / "graph.onnx")
    (file := folder / "small.safetensors").write_bytes(b"weights")
    ranges = measure_inputs(openvino.Core().read_model(folder / "graph.onnx"), PIXELS)
    Checked(("int8-bfloat16", "bfloat16", "int8"), ranges).write(file)
    assert len(ranges) == 3
    return file


def opened(weights, **flags):
    return open_predictor(weights, "sod", Compute("cpu", **flags), load)


@pytest.mark.parametrize("precision", sorted(ALL))
def test_each_format_gives_the_networks_result(weights, precision):
    if precision not in cpu_precisions():
        pytest.skip(f"this CPU has no {precision}")
    expected, network = opened(weights, runtime="torch")(PIXELS), opened(weights, precision=precision)
    assert expected.std() > 0.05
    for result in (network(PIXELS), network.for_one_shape()(PIXELS)):
        error = np.abs(result - expected).mean()
        assert error < 1e-6 if precision == "float32" else 1e-5 < error < 0.03 * expected.std()


def test_a_graph_for_one_shape_neither_transposes_bytes_nor_interpolates(weights):
    nodes = opened(weights).engine().compiler.compile((1, 32, 48, 3)).get_runtime_model().get_ops()
    kinds = {(node.get_rt_info()["layerType"].astype(str), node.get_element_type().get_type_name()) for node in nodes}
    assert ("Input", "u8") in kinds
    assert not {("Transpose", "u8"), ("Interpolate", "f32"), ("Interpolate", "bf16")} & kinds


def test_int8_convolutions_really_run_in_int8(weights):
    compiler = opened(weights, precision="int8").engine().compiler
    for shape in (None, (1, 32, 48, 3)):
        nodes = [node.get_rt_info() for node in compiler.compile(shape).get_runtime_model().get_ops()]
        kinds = [info["runtimePrecision"].astype(str) for info in nodes if "Conv" in info["layerType"].astype(str)]
        assert kinds.count("u8") >= 3


@pytest.mark.parametrize(
    ("cpu", "expected"), [(ALL, "int8-bfloat16"), ({"float32", "int8"}, "int8"), ({"float32"}, "float32")]
)
def test_the_default_is_the_fastest_checked_format_at_hand(weights, monkeypatch, cpu, expected):
    monkeypatch.setattr(predictor, "cpu_precisions", lambda: cpu)
    assert opened(weights).compute == opened(weights, precision=expected).compute  # which a resumed run compares
    assert opened(weights).compute.precision == expected
    assert opened(weights, runtime="onnx").compute.precision == "float32"


def test_weights_that_were_not_checked_stay_in_float32(weights, tmp_path, monkeypatch):
    monkeypatch.setattr(predictor, "cpu_precisions", lambda: ALL)
    (own := tmp_path / weights.name).write_bytes(b"tuned weights")
    assert opened(own).compute.precision == "float32"
    shutil.copy(Checked.path(weights), tmp_path)
    assert opened(own).compute.precision == "float32"
    assert opened(own, precision="bfloat16").compute.precision == "bfloat16"
    with pytest.raises(OrsiError, match="not calibrated for it; choose from auto, bfloat16, float32"):
        opened(own, precision="int8")
    with pytest.raises(OrsiError, match="cannot run in it on this device"):
        opened(own, precision="float16")


def test_a_cluster_takes_what_all_its_workers_have_and_refuses_a_latecomer(weights, monkeypatch):
    monkeypatch.setattr("orsikit.parallel.on_each_worker", lambda *_: [ALL, {"float32", "int8"}])
    network = opened(weights, scheduler="stand-in")
    assert network.compute.precision == "int8"
    monkeypatch.setattr(predictor, "cpu_precisions", lambda: {"float32"})
    with pytest.raises(OrsiError, match="a worker cannot compute in int8"):
        network(PIXELS)


def test_a_capped_instruction_set_has_no_bfloat16(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    assert cpu_precisions() <= {"float32", "int8"}


def test_a_damaged_compiled_graph_is_made_again(weights, tmp_path, monkeypatch):
    monkeypatch.setenv("ORSIKIT_CACHE", str(tmp_path))
    results = []
    for damaged in (False, True, False):
        anew = open_predictor(weights, "sod", Compute("cpu"), partial(load))  # another loader, as in another process
        results.append(anew.for_one_shape()(PIXELS))
        (blob,) = cache_folder("compiled").glob("*.blob")
        if damaged:
            blob.write_bytes(blob.read_bytes()[:500])
    assert np.array_equal(results[0], results[1]) and np.array_equal(results[0], results[2])
    assert blob.stat().st_size > 500


def test_the_cache_drops_the_graphs_that_were_used_longest_ago_and_no_other_file(tmp_path, monkeypatch):
    monkeypatch.setenv("ORSIKIT_CACHE", str(tmp_path))
    monkeypatch.setattr(compiled, "KEPT_BYTES", 300)
    mine, used, old, *newer = "mine.onnx", *(f"{n:020x}.{('onnx', 'blob')[n % 2]}" for n in range(4))
    for seconds, name in enumerate([mine, used, old, *newer]):
        (file := cache_folder("compiled") / name).write_bytes(bytes(100))
        os.utime(file, (seconds, seconds))
    assert compiled.cached_graph(used).is_file() and len(list(file.parent.iterdir())) == 5
    compiled.cached_graph(f"{'f' * 20}.blob")
    assert {one.name for one in file.parent.iterdir()} == {mine, used, *newer}


def test_a_release_with_other_rewrites_compiles_anew_and_the_old_graphs_make_room(weights, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "orsikit" / "runtime", tmp_path / "runtime")
    monkeypatch.setattr(importlib.import_module("orsikit").__spec__, "submodule_search_locations", [tmp_path])
    monkeypatch.setenv("ORSIKIT_CACHE", str(tmp_path))
    opened(weights).for_one_shape()(PIXELS)
    before = set(cache_folder("compiled").iterdir())
    monkeypatch.setattr(compiled, "KEPT_BYTES", max(file.stat().st_size for file in before if file.suffix == ".onnx"))
    with (tmp_path / "runtime" / "graphs.py").open("a") as file:
        file.write("FEW_CHANNELS = 8\n")
    opened(weights).for_one_shape()(PIXELS)
    after = set(cache_folder("compiled").iterdir())
    assert after.isdisjoint(before) and sorted(file.suffix for file in after) == [".blob", ".onnx"]


@pytest.mark.parametrize("file", [file for file in ROOT.glob("*/bundled/*") if file.suffix in (".pt", ".safetensors")])
def test_bundled_weights_were_checked_as_they_are_now(file):
    assert Checked.read(file).ranges, "run benchmarks/precision.py for these weights"

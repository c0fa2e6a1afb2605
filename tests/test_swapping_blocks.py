"""What the models' pages say about swapping a block is true."""

import pkgutil
import re
import shutil
from pathlib import Path

import pytest
import torch

from changedet.weights import ZOO as CHANGE
from orsikit.weights.model_info import ModelInfo
from sod.weights import ZOO as SALIENCY

ROOT = Path(__file__).parents[1]
PAGES = pytest.mark.parametrize(
    ("page", "zoo", "model"), [("eglanet", SALIENCY, "eglanet"), ("fca-ef", CHANGE, "fca-ef-base")]
)


def read(page):
    return (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")


@PAGES
def test_the_snippet_gives_another_network_that_learns(page, zoo, model, tmp_path):
    (tmp_path / "my.py").write_text(re.search(r"```python\n(# my\.py.*?)```", read(page), re.S)[1], encoding="utf-8")
    infos = [ModelInfo(zoo.task, name, ("a", "b"), 64, 3) for name in (f"{tmp_path}/my.py:Net", model)]
    own, stock = map(zoo.build, infos)
    assert own.state_dict().keys() != stock.state_dict().keys()
    logits = own(torch.rand(2, infos[0].in_channels, 32, 32))
    assert logits.shape[2:] == (32, 32)
    logits.sum().backward()
    assert all(parameter.grad is not None for parameter in own.parameters())


@PAGES
def test_the_attributes_exist(page, zoo, model):
    rows = [line.split("|")[1:3] for line in read(page).partition("| Class in")[2].splitlines() if line[:3] == "| `"]
    assert len(rows) > 4
    for classes, attributes in rows:
        for name in re.findall("`(.+?)`", classes):
            with torch.device("meta"):
                modules = dict(pkgutil.resolve_name(f"{zoo.task}.nn.{name}")().named_modules())
            for attribute in re.findall("`(.+?)`", attributes):
                assert re.sub(r"\[(\d+)]", r".\1", attribute) in modules, name


def test_the_detectors_snippet_and_layer_numbers(tmp_path):
    from ultralytics import YOLO

    shutil.copy(ROOT / "examples" / "own_block.py", tmp_path)
    (tmp_path / "my.yaml").write_text(re.search(r"```yaml\n(base.*?)```", read("esf-mnet"), re.S)[1], encoding="utf-8")
    own, stock = YOLO(tmp_path / "my.yaml").model, YOLO("esf-mnet-n.yaml").model
    assert own.eval()(torch.rand(1, 3, 64, 64))[0].shape[1] == 4 + 80
    assert [type(own.model[index]).__name__ for index in (4, 19)] == ["ELAN", "LargeKernel"]
    table = read("esf-mnet").partition("| Block | Layers")[2].partition("\n\n")[0]
    rows = [line.split("|")[1:4] for line in table.splitlines()[2:]]
    assert len(rows) > 4
    for block, layers, attributes in rows:
        found = [layer for layer in stock.model if f"`{type(layer).__name__}`" == block.strip()]
        assert [layer.i for layer in found] == list(map(int, layers.split(",")))
        assert re.findall("`(.+?)`", attributes) == [name for name, _ in found[0].named_children()]

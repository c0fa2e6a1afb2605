"""timm's networks as backbones."""

from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file
from timm.models import FeatureListNet

from changedet.reproduce import reproduce
from changedet.train import train
from changedet.weights import ZOO as CHANGE
from orsikit.errors import OrsiError
from orsikit.experiments.maps import MapExperiment
from orsikit.masks import MaskOptions
from orsikit.nn.backbone import IMAGENET_MEAN, IMAGENET_STD, transfer
from orsikit.nn.feature_cache import FeatureCache
from orsikit.nn.timm_backbone import DINOV2, TimmBackbone, published_name
from orsikit.runtime import Compute
from orsikit.training import Budget, Training
from orsikit.training.settings import resolve_settings
from orsikit.weights.checkpoint import write_checkpoint
from orsikit.weights.model_info import ModelInfo

from .test_training import draw

VIT, RESNET, SWIN = "test_vit.r160_in1k", "test_resnet.r160_in1k", "swin_tiny_patch4_window7_224.ms_in1k"


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Stands random weights in for a timm model's published ones."""
    monkeypatch.setenv("ORSIKIT_MODELS", str(tmp_path))

    def publish(name):
        model = timm.create_model(name).eval()
        for parameter in model.parameters():
            parameter.data += 0.05 * torch.randn_like(parameter)
        save_file(model.state_dict(), tmp_path / f"{name}.safetensors")
        return model

    return publish


@pytest.mark.parametrize("name", [VIT, "test_vit3.r160_in1k", RESNET, SWIN])
@pytest.mark.parametrize("frozen", [True, False])
def test_features_are_timms_own(name, frozen, publish):
    theirs, ours = publish(name), TimmBackbone(name, 3, frozen, adapters=2 * frozen).eval()
    ours.load_pretrained()
    config = theirs.pretrained_cfg
    image = torch.rand(1, *config["input_size"])

    def normalised(mean, std):
        return (image - torch.tensor(mean)[:, None, None]) / torch.tensor(std)[:, None, None]

    with torch.no_grad():
        maps = ours(normalised(IMAGENET_MEAN, IMAGENET_STD))
        _, expected = theirs.forward_intermediates(normalised(config["mean"], config["std"]), norm=ours.is_vit)
    torch.testing.assert_close(maps[-1], expected[-1], atol=1e-3, rtol=1e-3)
    assert [features.shape[1] for features in maps] == ours.channels


@pytest.mark.parametrize(
    ("name", "shape"), [("dla34", (512, 3, 4)), ("hrnet_w18_small", (1024, 3, 4)), ("test_vit3", (96, 5, 7))]
)
def test_a_backbone_takes_any_size_and_trains_no_weight_that_it_does_not_use(name, shape):
    backbone = TimmBackbone(name, 3, frozen=False).eval()
    maps = backbone(torch.rand(1, 3, 75, 101))
    assert maps[-1].shape[1:] == shape
    sum(features.sum() for features in maps).backward()
    assert [key for key, weight in backbone.named_parameters() if weight.requires_grad and weight.grad is None] == []


@pytest.mark.parametrize("name", [VIT, RESNET])
def test_a_frozen_backbone_stays_out_of_the_checkpoint_and_its_adapters_go_in(name, publish, tmp_path):
    publish(name)
    info = ModelInfo("changedet", "fca-ef-timm", ("a", "b"), 64, backbone=name, freeze_backbone=True, adapters=2)
    network = CHANGE.build(info).train()
    optimizer = torch.optim.Adam(network.parameters(), 1e-2)
    pixels = np.random.default_rng(0).integers(0, 256, (2, 75, 101, 6), np.uint8)
    inputs = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
    for _ in range(2):
        network(inputs)[0].square().mean().backward()
        optimizer.step()
    write_checkpoint(tmp_path / "best.safetensors", network.state_dict(), info)

    stored = {key: value for key, value in load_file(tmp_path / "best.safetensors").items() if ".timm." in key}
    assert {key.rpartition(".")[2] for key in stored} == {"down", "up"}
    assert all(value.any() for value in stored.values())
    expected = network.eval()(inputs).sigmoid().detach().numpy()
    assert expected.std() > 2e-3
    for runtime in ("torch", "openvino"):
        np.testing.assert_allclose(CHANGE.predictor(tmp_path, Compute("cpu", runtime))(pixels), expected, atol=5e-4)


@pytest.mark.parametrize("name", [VIT, RESNET])
def test_a_second_backbone_starts_without_changing_the_first_ones_result(name, publish):
    publish(name)
    deep, info = CHANGE.load("cropland")
    dual = CHANGE.build(replace(info, model="fca-ef-dual", backbone=name, freeze_backbone=True)).eval()
    assert all(key.startswith("backbone.project.") for key in transfer(deep.state_dict(), 3, dual))
    pair = torch.randn(1, 6, 75, 101)
    torch.testing.assert_close(dual(pair), deep(pair))
    dual(pair).sum().backward()
    assert all(level[1].weight.grad.any() for level in dual.backbone.project.values())


def test_a_backbone_that_the_first_weights_lack_starts_from_its_published_ones(publish, tmp_path):
    published = publish(RESNET).state_dict()["conv1.0.weight"]
    start = {"model": "fca-ef-dual", "weights": "cropland", "backbone": RESNET, "freeze_backbone": False}
    chosen = Training(**start, size=64, epochs=0.1, lr=1e-9, device="cpu")
    train(data=draw(tmp_path / "data", "changedet"), out=tmp_path / "run", options=chosen)
    trained, first = (load_file(CHANGE.find(weights)) for weights in (tmp_path / "run", "cropland"))
    torch.testing.assert_close(trained["backbone.timm.model.conv1.0.weight"], published)
    torch.testing.assert_close(trained["backbone.stem.0.weight"], first["backbone.stem.0.weight"].float())


def test_a_size_too_small_for_the_backbone_is_refused_before_an_earlier_run_is_replaced(tmp_path):
    data, out = draw(tmp_path / "data", "changedet"), tmp_path / "run"
    short = Training(model="fc-ef", size=64, epochs=0.1, device="cpu")
    train(data=data, out=out, options=short)
    before = (out / "best.safetensors").read_bytes()
    inception = replace(short, model="fca-ef-timm", backbone="inception_v3", freeze_backbone=False, overwrite=True)
    with pytest.raises(OrsiError, match=r"inception_v3\S* fails on tiles of 64 px .*larger --size"):
        train(data=data, out=out, options=inception)
    assert (out / "best.safetensors").read_bytes() == before


def test_names_get_their_tag_and_name_nothing_outside_timm():
    assert published_name("timm/vit_small_patch14_dinov2") == DINOV2
    for name in ("resnet19", "resnet18.nonsense", "hf-hub:someone/model", "local-dir:.", "*"):
        with pytest.raises(OrsiError, match="timm has no pretrained model"):
            published_name(name)


def test_the_backbone_follows_the_flags_or_the_first_weights(tmp_path):
    def settled(**flags):
        recipe = resolve_settings(CHANGE, "pairs", tmp_path / "run", Training(**flags), MaskOptions())[1]
        return recipe.model, recipe.backbone, recipe.freeze_backbone, recipe.adapters

    assert settled(backbone="test_resnet") == ("fca-ef-timm", RESNET, True, 0)
    assert settled(config="cropland-large", freeze_backbone=False) == ("fca-ef-dual", DINOV2, False, 0)
    assert settled(config="cropland-large", model="fc-ef") == ("fc-ef", None, False, 0)
    with pytest.raises(OrsiError, match="fc-ef has a backbone of its own"):
        settled(model="fc-ef", backbone=RESNET)

    weights = tmp_path / "w.safetensors"
    info = ModelInfo("changedet", "fca-ef-timm", ("a", "b"), 64, backbone=VIT, freeze_backbone=True, adapters=4)
    write_checkpoint(weights, {}, info)
    assert settled(weights=weights) == ("fca-ef-timm", VIT, True, 4)
    with pytest.raises(OrsiError, match="was trained with adapters 4"):
        settled(weights=weights, adapters=8)


@pytest.mark.parametrize(
    ("recipe", "expected"),
    [
        ("model: my.py:Net\nbackbone: test_resnet", [(RESNET, False), (RESNET, False), (None, False)]),
        ("model: fca-ef-timm\nbackbone: test_resnet\nfreeze_backbone: true", [*[(RESNET, True)] * 2, (None, False)]),
        ("model: fc-ef", [(None, False), (DINOV2, True), (None, False)]),
    ],
)
def test_an_experiments_backbone_goes_to_each_row_that_takes_one(recipe, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my.py").write_text("from changedet.nn.probe import ChangeProbe as Net\n", encoding="utf-8")
    (tmp_path / "own.yaml").write_text(recipe, encoding="utf-8")
    trained = []
    monkeypatch.setattr(type(CHANGE), "build", lambda *_: torch.nn.Identity())
    monkeypatch.setattr(MapExperiment, "_run", lambda _, recipe, path: trained.append(recipe) or {"f1": 0})
    monkeypatch.setattr("orsikit.experiments.maps.frames_per_second", lambda *_: 1)
    budget = Budget("own.yaml", rows=("my.py:Net", "fca-ef-dual", "fc-ef"), size=64, device="cpu")
    reproduce(data=draw(tmp_path / "data", "changedet"), out="out", budget=budget)
    assert [(one.backbone, one.freeze_backbone) for one in trained] == expected


def test_cached_maps_are_computed_once_and_turned_with_the_image():
    calls, cache, image = [], FeatureCache(), torch.randint(256, (1, 3, 32, 32)).float()

    def compute(images):
        calls.append(len(images))
        return [images, torch.nn.functional.max_pool2d(images, 4)]

    forms = torch.cat([side.rot90(turns, (2, 3)) for side in (image, image.flip(3)) for turns in range(4)])
    other = image.clone()
    other[0, 1, 5, 7] = 255 - other[0, 1, 5, 7]
    found = cache(compute, torch.cat([forms, other]))
    assert calls == [1, 1]
    torch.testing.assert_close(found, compute(torch.cat([forms, other])))


def test_a_probe_learns_while_its_backbone_sees_each_image_once(publish, tmp_path, monkeypatch):
    publish(RESNET)
    seen, forward = [], FeatureListNet.forward
    monkeypatch.setattr(FeatureListNet, "forward", lambda self, image: seen.append(len(image)) or forward(self, image))
    chosen = Training(model="fca-ef-probe", backbone=RESNET, size=64, epochs=25, device="cpu")
    assert train(data=draw(tmp_path / "data", "changedet"), out=tmp_path / "run", options=chosen).best["f1"] > 0.6
    assert sum(seen) == 2 * (12 + 5) + 1  # and the blank tile that tries the size

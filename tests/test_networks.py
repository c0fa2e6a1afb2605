"""What every saliency and change network must do."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from changedet.loss import change_loss
from changedet.weights import ZOO as CHANGE
from orsikit.masks import IGNORE
from orsikit.nn.backbone import SMALL, MobileNet, transfer
from orsikit.nn.feature_cache import FeatureCache
from orsikit.nn.size import measure
from orsikit.runtime import Compute
from orsikit.sample import sample_folder
from orsikit.scene import read_image
from orsikit.weights.checkpoint import write_checkpoint
from orsikit.weights.model_info import ModelInfo
from sod.loss import edge_of, saliency_loss
from sod.weights import ZOO as SALIENCY

EVERY = [(zoo, model) for zoo in (SALIENCY, CHANGE) for model in zoo.networks]
LIGHT = [(zoo, model) for zoo, model in EVERY if model not in ("fca-ef-base", "fca-ef-big")]  # tiny, only wider


def over(cases):
    return pytest.mark.parametrize(("zoo", "model"), cases, ids=[model for _, model in cases])


def make(zoo, model, bands=3, classes=2):
    torch.manual_seed(0)
    info = ModelInfo(zoo.task, model, tuple("abcdefghi"[:classes]), 64, bands, mean=(0.4,) * bands, std=(0.2,) * bands)
    return zoo.build(info), info, bands * (2 if zoo is CHANGE else 1)


def loss_of(zoo, output, mask):
    outputs = output if isinstance(output, list) else [output]
    return saliency_loss(outputs, mask, 0.5) if zoo is SALIENCY else change_loss(outputs, mask)


def two_squares(channels, side):
    mask = torch.zeros(2, side, side, dtype=torch.uint8)
    mask[0, 4:20, 8:24] = mask[1, 14:30, 2:18] = 1
    inputs = torch.randn(2, channels, side, side) * 0.3
    inputs[:, -3:] += 2.0 * mask[:, None]
    return inputs, mask


@over(EVERY)
def test_every_parameter_gets_a_gradient(zoo, model):
    network, _, channels = make(zoo, model)
    inputs, mask = two_squares(channels, 64 if (zoo, model) in LIGHT else 32)
    loss_of(zoo, network(inputs), mask).backward()
    if model == "fca-ef-dual":  # its projections start at zero, and pass a gradient on once they have moved
        torch.optim.SGD(network.backbone.project.parameters(), 1e-3).step()
        loss_of(zoo, network(inputs), mask).backward()
    assert [
        name for name, p in network.named_parameters() if p.requires_grad and (p.grad is None or not p.grad.any())
    ] == []


@over(LIGHT)
def test_overfits_a_tiny_batch(zoo, model):
    network, _, channels = make(zoo, model)
    inputs, mask = two_squares(channels, 64 if zoo is SALIENCY else 32)
    if model == "fca-ef-probe":  # it draws in cells of 16 px, so the squares must be made of such cells
        inputs, mask = (part.repeat_interleave(8, -1).repeat_interleave(8, -2) for part in (inputs, mask))
        network.backbone.cache = FeatureCache()
    optimizer = torch.optim.Adam(network.parameters(), 1e-2, fused=True)
    for _ in range(80):
        output = network(inputs)
        found = (output[0] if isinstance(output, list) else output)[:, 0] > 0
        if (iou := (found & (mask == 1)).sum() / (found | (mask == 1)).sum()) > 0.9:
            break
        optimizer.zero_grad()
        loss_of(zoo, output, mask).backward()
        optimizer.step()
    assert iou > 0.9


@over(LIGHT)
def test_every_runtime_gives_pytorchs_result_at_an_odd_size(zoo, model, tmp_path):
    network, info, channels = make(zoo, model, bands=4, classes=9 if zoo is CHANGE else 2)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0  # real statistics, or the output would be flat and prove nothing
    pixels = np.random.default_rng(0).integers(0, 256, (2, 75, 101, channels), np.uint8)
    inputs = (torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255 - 0.4) / 0.2
    network(inputs)
    write_checkpoint(tmp_path / "best.safetensors", network.state_dict(), info)

    logits = network.eval()(inputs).detach()
    expected = (logits.softmax(1) if zoo is CHANGE else logits.sigmoid()).numpy()
    assert expected.shape == (2, 9 if zoo is CHANGE else 2, 75, 101)
    assert expected.std((0, 2, 3)).max() > 2e-3
    for runtime in ("torch", "onnx", "openvino"):
        predictor = zoo.predictor(tmp_path, Compute(device="cpu", runtime=runtime))
        np.testing.assert_allclose(predictor(pixels), expected, atol=5e-4, err_msg=runtime)
        assert predictor.info == info


@pytest.mark.parametrize(("zoo", "channels"), [(SALIENCY, 3), (CHANGE, 6)], ids=["sod", "changedet"])
def test_the_graph_for_the_usual_tile_gives_pytorchs_result(zoo, channels):
    eager, compiled = (
        zoo.predictor(None, Compute("cpu", runtime, precision="float32")) for runtime in ("torch", "openvino")
    )
    side = max(eager.info.size, 256)
    scene = np.dstack([read_image(sample_folder() / f"scene-{date}.tif")[0] for date in ("before", "after")])
    for width, network in ((side, compiled.for_one_shape()), (side - 32, compiled)):
        pixels = scene[None, :side, :width, -channels:]
        expected = eager(pixels)
        assert expected.max() > 0.01
        np.testing.assert_allclose(network(pixels), expected, atol=5e-4)


@pytest.mark.parametrize(
    ("zoo", "model", "low", "high"),
    [
        (SALIENCY, "eglanet", 1.70, 1.80),
        (SALIENCY, "eglanet-lite", 0, 1.75),
        (CHANGE, "fca-ef-lite", 0, 5),
        (CHANGE, "fc-ef", 1.3, 1.4),
    ],
)
def test_size(zoo, model, low, high):
    network, _, channels = make(zoo, model)
    assert low < measure(network, channels, 64)["M params"] <= high


def test_imagenet_weights_give_timms_features():
    import timm

    ours = MobileNet(SMALL, 3, blocks=11)
    ours.load_imagenet()
    theirs = timm.create_model(SMALL, pretrained=True, features_only=True)
    image = torch.randn(1, 3, 64, 64)
    for own, reference in zip(ours.eval()(image)[:4], theirs.eval()(image)[:4], strict=True):
        torch.testing.assert_close(own, reference)


@pytest.mark.parametrize("bands", [1, 6])
@over([(CHANGE, "fca-ef-lite"), (CHANGE, "fc-ef")])
def test_weights_moved_to_other_bands_answer_grey_alike(zoo, model, bands):
    old, info, _ = make(zoo, model)
    old(torch.randn(2, 6, 64, 64))
    new = zoo.build(replace(info, bands=bands))
    assert transfer(old.state_dict(), 3, new) == []
    dates = torch.randn(1, 2, 64, 64)
    torch.testing.assert_close(new.eval()(dates.repeat_interleave(bands, 1)), old.eval()(dates.repeat_interleave(3, 1)))


def test_losses_by_hand():
    mask = torch.tensor([[[1, 0], [0, IGNORE]]], dtype=torch.uint8)
    logits = torch.zeros(1, 1, 2, 2)
    logits[..., 1, 1] = 9  # on the ignored pixel
    # Three pixels at 0.5: overlap 0.5, union 2, sum 2.5, each smoothed by 1.
    assert saliency_loss([logits], mask, 0.5).item() == pytest.approx(np.log(2) + 1 - 1.5 / 3)
    assert change_loss([logits], mask).item() == pytest.approx(np.log(2) + 1 - 2 / 3.5)
    # Three classes at a third each: class 1 has overlap 1/3 and sum 2, class 2 has none and sum 1.
    assert change_loss([torch.zeros(1, 3, 2, 2)], mask).item() == pytest.approx(np.log(3) + 1 - (5 / 9 + 1 / 2) / 2)


def test_alpha_weighs_object_against_edge():
    _, mask = two_squares(3, 32)
    truth = mask[:, None].float()
    right_object = torch.cat([truth * 40 - 20, torch.zeros_like(truth)], 1)
    assert saliency_loss([right_object], mask, 1.0) < 1e-4
    assert saliency_loss([right_object], mask, 0.3) == pytest.approx(0.7 * saliency_loss([right_object], mask, 0.0))
    assert edge_of(truth)[0].sum() == 18**2 - 14**2


def test_the_edge_is_a_band_that_stops_at_the_border():
    truth = torch.zeros(1, 1, 4, 5)
    truth[..., :2, :3] = 1
    band = [[0, 0, 1, 1, 0], [1, 1, 1, 1, 0], [1, 1, 1, 1, 0], [0, 0, 0, 0, 0]]
    assert edge_of(truth)[0, 0].tolist() == band


def test_pixel_weight_multiplies_the_objects_cross_entropy_alone():
    _, mask = two_squares(3, 32)
    undecided = [torch.zeros(2, 2, 32, 32), torch.zeros(2, 1, 8, 8)]
    added = saliency_loss(undecided, mask, 0.6, pixel_weight=4) - saliency_loss(undecided, mask, 0.6)
    assert added.item() == pytest.approx(0.6 * 3 * (1 + 0.25) * np.log(2), rel=1e-4)


@pytest.mark.parametrize(("name", "levels"), [("Stride8", 2), ("Stride4", 3)])
def test_a_stage_of_the_eglanet_recipe_trains_the_deep_levels_of_the_papers_network(name, levels):
    stage = SALIENCY.constructor(f"{Path(__file__).parents[1] / 'recipes' / 'eglanet_stages.py'}:{name}")()
    SALIENCY.constructor("eglanet")().load_state_dict(stage.state_dict())
    logits = stage(torch.rand(2, 3, 64, 64))
    logits.sum().backward()
    assert logits.shape == (2, 2, 64, 64)
    for decoder, used in ((stage.edge_decoder, levels), (stage.object_decoder, levels - 1)):
        reached = [all(weight.grad is not None for weight in level.parameters()) for level in decoder]
        assert reached == [True] * used + [False] * (len(decoder) - used)

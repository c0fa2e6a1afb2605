import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine

from changedet.methods.bands import NIR, SWIR, Spectrum
from changedet.methods.features import SaturatedAlike
from changedet.predict import predict
from orsikit.errors import OrsiError
from orsikit.maps import MapOptions
from orsikit.predicting import Output
from orsikit.runtime import Compute
from orsikit.scene import Reading, Stretch
from orsikit.weights.model_info import ModelInfo

SHAPE = 160, 200
CHANGE = np.zeros(SHAPE, bool)
CHANGE[30:60, 40:90] = CHANGE[110:130, 150:170] = True
SENTINEL = ["B02", "B03", "B04", "B08", "B11", "B12"]
GROUND, WATER = np.array([400, 700, 500, 3000, 1800, 900]), np.array([500, 700, 450, 200, 100, 60])


def texture(bands, seed=0):
    """Between about 0.6 and 1.4, with bands that are much alike."""
    planes = np.random.default_rng(seed).normal(size=(bands + 1, *SHAPE))
    planes = np.dstack([cv2.GaussianBlur(plane, (0, 0), 1.5) for plane in planes])
    return 1 + 0.6 * planes[..., :1] + 0.1 * planes[..., 1:]


def noisy(values, sigma, seed=1):
    return values + np.random.default_rng(seed).normal(0, sigma, values.shape)


def save(path, values, names=(), scaling=None, gsd=10, dtype="uint16"):
    height, width, count = values.shape
    place = Affine(gsd, 0, 500_000, 0, -gsd, 4_000_000)
    with rasterio.open(path, "w", "GTiff", width, height, count, "EPSG:32650", place, dtype) as file:
        file.write(values.round().astype(dtype).transpose(2, 0, 1))
        if names:
            file.descriptions = names
        if scaling:
            file.scales, file.offsets = ([value] * count for value in scaling)
    return path


def changed(bands):
    before = 1000 * texture(bands)
    after = np.where(CHANGE[..., None], np.linspace(1900, 300, bands), before)
    return noisy(before, 15, 2).astype(np.float32), noisy(after * 1.6 + 200, 15).astype(np.float32)


def iou(found, truth):
    return (found & truth).sum() / (found | truth).sum()


@pytest.mark.parametrize("bands", [1, 2, 6, 13])
def test_spectral_finds_change_in_any_bands_under_another_exposure(bands):
    assert iou(predict(*changed(bands), method="spectral").data.values > 0, CHANGE) > 0.9


def test_a_method_without_a_network_reports_no_time_in_one():
    summary = predict(*changed(2), method="spectral").summary
    assert summary.seconds > summary.network_seconds == 0
    assert "network" not in str(summary)


@pytest.mark.parametrize("bands", [1, 4])
@pytest.mark.parametrize(
    "alter",
    [
        lambda image: image,
        lambda image: noisy(image, 6),
        lambda image: noisy(image * 2.1 + 10, 2),  # saturates over a third
        lambda image: 255 * (image / 255) ** 0.6,
    ],
)
def test_spectral_finds_nothing_where_nothing_changed(bands, alter):
    before = (110 * texture(bands)).astype(np.uint8)
    assert not predict(before, alter(before).clip(0, 255).astype(np.uint8), method="spectral").data.values.any()


def test_spectral_finds_a_small_change_that_otsu_would_drown_in_noise():
    before = 1000 * texture(3)
    after = noisy(before, 30)
    after[50:55, 60:65] += 200, -200, 0
    found = predict(before.astype(np.float32), after.astype(np.float32), method="spectral").data.values > 0
    assert found[50:55, 60:65].all()
    assert found.sum() == found[48:57, 58:67].sum()


def test_a_cloud_does_not_hide_the_change_beside_it():
    before, after = changed(4)
    before[70:150, 10:100] = 60_000
    found = predict(before, after, method="spectral").data.values > 0
    assert found[70:150, 10:100].all()
    found[67:153, 7:103] = False
    assert iou(found, CHANGE) > 0.9


def test_spectral_sees_through_speckle():
    ground, rng = 0.2 * texture(1) ** 2, np.random.default_rng(3)
    before, same, after = (
        (power * rng.gamma(4, 1 / 4, ground.shape)).astype(np.float32)
        for power in (ground, ground, np.where(CHANGE[..., None], 0.02, ground))
    )
    assert iou(predict(before, after, method="spectral").data.values > 0, CHANGE) > 0.8
    assert not predict(before, same, method="spectral").data.values.any()


def test_spectral_copes_with_flat_and_empty_dates():
    flat = np.full((*SHAPE, 3), 900, np.uint16)
    marked = np.where(CHANGE[..., None], np.uint16(300), flat)
    assert not predict(flat, flat, method="spectral").data.values.any()
    assert iou(predict(flat, marked, method="spectral").data.values > 0, CHANGE) > 0.9
    assert not predict(flat, flat, method="spectral", reading=Reading(nodata=900)).data.valid.any()


def test_grey_saved_as_colour_gives_the_same_map():
    before, after = changed(1)
    grey, colour = (predict(before.repeat(n, 2), after.repeat(n, 2), method="spectral") for n in (1, 3))
    assert (grey.data.values == colour.data.values).all()


def test_statistics_are_the_scenes_for_any_tile_or_window():
    whole = predict(*changed(4), method="spectral", probabilities=True).data.values
    tiled = predict(*changed(4), method="spectral", probabilities=True, options=MapOptions(tile=64, overlap=24))
    inside = predict(*changed(4), method="spectral", probabilities=True, reading=Reading(window=(45, 35, 40, 20)))
    assert len(np.unique(whole)) > 50
    assert abs(tiled.data.values - whole.astype(int)).max() <= 2
    assert (inside.data.values == whole[35:55, 45:85]).all()


def test_spectral_aligns_and_leaves_nodata_out():
    before, after = changed(3)
    after = np.roll(after, (7, -9), (0, 1))
    before[:, 100:120] = np.nan
    found = predict(before, after, method="spectral").data
    assert not found.valid[:, 100:120].any()
    assert iou(found.values > 0, CHANGE) > 0.9


def test_a_fitted_method_and_its_pair_can_go_to_a_cluster(tmp_path, monkeypatch):
    from orsikit.maps.blend import TiledSegmenter

    plain = TiledSegmenter.predict_block
    monkeypatch.setattr(
        TiledSegmenter, "predict_block", lambda one, block: plain(pickle.loads(pickle.dumps(one)), block)
    )
    files = [save(tmp_path / f"{name}.tif", date) for name, date in zip("ab", changed(2), strict=True)]
    assert iou(predict(*files, method="spectral").data.values > 0, CHANGE) > 0.9


def with_nbr(values):
    """A row of 20 px squares with these values of NBR, as near and shortwave infrared."""
    ratio = np.repeat(values, 20)[None].repeat(40, 0)
    return np.dstack([1 + ratio, 1 - ratio]).astype(np.float32) * 0.2


def test_burn_severities_begin_at_the_customary_values():
    falls = np.array([0, 0.099, 0.101, 0.269, 0.271, 0.439, 0.441, 0.659, 0.661, 1.2, -0.099, -0.101, -0.249, -0.251])
    dates = with_nbr(np.full(len(falls), 0.5)), with_nbr(0.5 - falls)
    result = predict(*dates, method="nbr", reading=Reading(bands=(1, 2)))
    assert result.data.values[20, 10::20].tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 0, 5, 5, 6]
    assert (result.summary.threshold, result.summary.areas["high severity"]) == (0.1, 2 * 20 * 40)
    strict = predict(*dates, method="nbr", reading=Reading(bands=(1, 2)), options=MapOptions(threshold=0.27))
    assert strict.data.values[20, 10::20].tolist() == [0, 0, 0, 0, 2, 2, 3, 3, 4, 4, 0, 0, 0, 0]


@pytest.mark.parametrize("fraction", [0.35, 0.7])
def test_a_flood_is_mapped_however_much_it_covers(tmp_path, fraction):
    flood, drained, ploughed = np.zeros((3, *SHAPE, 1), bool)
    flood[:, : round(fraction * SHAPE[1])] = drained[20:40, 160:180] = ploughed[90:120, 160:190] = True
    land = GROUND * texture(6)
    before, after = np.where(drained, WATER, land), np.where(flood, WATER, np.where(ploughed, 1500 + GROUND / 5, land))
    files = [save(tmp_path / f"{n}.tif", noisy(date, 8, n), SENTINEL) for n, date in enumerate((before, after))]
    water, vegetation = (predict(*files, method=method).data.values for method in ("ndwi", "ndvi"))
    assert (water == (flood + 2 * drained)[..., 0]).all()
    assert (vegetation == ((flood | ploughed) + 2 * drained)[..., 0]).all()


@pytest.mark.parametrize("method", ["nbr", "ndvi", "ndwi"])
def test_an_index_finds_nothing_in_noise_on_dark_water_or_under_another_gain(tmp_path, method):
    ground = np.where(CHANGE[..., None], WATER / 4 + 20, GROUND * texture(6))
    dates = noisy(ground, 30, 1), noisy(ground * 1.3, 30, 2)
    files = [save(tmp_path / f"{n}.tif", date, SENTINEL, dtype="int16") for n, date in enumerate(dates)]
    assert not predict(*files, method=method).data.values.any()


LANDSAT = [f"SR_B{number}" for number in range(2, 8)]
FORMS = {
    "tags": (lambda values: (values / 1e4 + 0.2) / 2.75e-5, SENTINEL, (2.75e-5, -0.2), {}),
    "landsat": (lambda values: (values / 1e4 + 0.2) / 2.75e-5, LANDSAT, None, {}),
    "level 1": (lambda values: values * 5 + 5000, [f"LC08_L1TP_044034_B{n}" for n in range(2, 8)], None, {}),
    "sentinel": (lambda values: values + 1000, SENTINEL, None, {}),
    "unnamed": (lambda values: values + 1000, (), None, {"after_bands": (4, 6)}),
    "given": (lambda values: values + 5000, (), None, {"after_bands": (4, 6), "zero_level": (0, 5000)}),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_products_scale_and_offset_are_honoured(tmp_path, form):
    stored, names, scaling, flags = FORMS[form]
    ground = GROUND * texture(1)
    burnt = np.where(CHANGE[..., None], [300, 400, 500, 1500, 1700, 1450], ground)  # NBR falls by 0.52
    before, after = save(tmp_path / "a.tif", ground, SENTINEL), save(tmp_path / "b.tif", stored(burnt), names, scaling)
    assert (predict(before, after, method="nbr", **flags).data.values == 3 * CHANGE).all()


def test_a_zero_level_that_the_tags_have_taken_out_is_refused(tmp_path):
    stored, names, scaling, _ = FORMS["tags"]
    scene = save(tmp_path / "a.tif", stored(GROUND * texture(1)), names, scaling)
    with pytest.raises(OrsiError, match="no value of the later date lies above the zero level of 7273"):
        predict(scene, scene, method="nbr", zero_level=(0, 7273))


def test_bright_sand_is_not_taken_for_sentinels_offset(tmp_path):
    sand = save(tmp_path / "sand.tif", np.array([1500, 1900, 2500, 3000, 15]) * texture(1), [*SENTINEL[:4], "B10"])
    assert "0 on the earlier date and 0 on the later" in str(predict(sand, sand, method="ndvi"))


def test_two_infrared_band_files_have_the_offset_of_their_day(tmp_path):
    for day, offset in (("20210712", 0), ("20230712", 1000)):
        (tmp_path / day).mkdir()
        for band, level in (("B08", 3000), ("B12", 2000 if offset else 1400)):
            save(tmp_path / day / f"T32TPP_{day}T102141_{band}.tif", level * texture(1) + offset)
    result = predict(tmp_path / "20210712", tmp_path / "20230712", method="nbr")  # NBR falls from 0.36 to 0.2
    assert "be 0 on the earlier date and 1000 on the later" in str(result)
    assert (result.data.values == 1).all()


@pytest.mark.parametrize(
    ("names", "bands"),
    [
        ("B1 B2 B3 B4 B5 B6 B7 B8 B8A B9 B11 B12", (3, 4, 8, 12)),
        ("B2 B3 B4 B8", (2, 3, 4, None)),
        ("B8A B12", (None, None, 1, 2)),
        ("T32TPP_20180211T102141_B04 T32TPP_20180211T102141_B08", (None, 1, 2, None)),
        ("SR_B1 SR_B2 SR_B3 SR_B4 SR_B5 SR_B6 SR_B7", (3, 4, 5, 7)),
        ("SR_B1 SR_B2 SR_B3 SR_B4 SR_B5 SR_B7", (2, 3, 4, 6)),
        ("SR_B5 SR_B7", (None, None, None, None)),  # Landsat 8's near infrared, but Landsat 7's shortwave
        ("LC08_L2SP_044034_SR_B5 LC08_L2SP_044034_SR_B7", (None, None, 1, 2)),
        ("LE07_L2SP_044034_SR_B4 LE07_L2SP_044034_SR_B5 LE07_L2SP_044034_SR_B7", (None, None, 1, 3)),
        ("Band_4 Band_3 Band_2 Band_5", (2, 1, 4, None)),
        ("Band_1 Band_2 Band_3 Band_4 Band_5", (None, None, None, None)),
        (
            "Band_01 Band_02 Band_03 Band_04 Band_05 Band_06 Band_07 Band_08 Band_09 Band_10 Band_11 Band_12",
            (None,) * 4,
        ),
        ("blue green red rededge nir08 nir swir16 swir22", (2, 3, 6, 8)),
        ("Red Near-Infrared SWIR1 SWIR_2", (None, 1, 2, 4)),
        ("Green NIR1 NIR2 SWIR1", (1, None, 2, None)),
        ("R G B N", (2, 1, 4, None)),
    ],
)
def test_bands_are_found_by_name(tmp_path, names, bands):
    roles = Spectrum.of(save(tmp_path / "a.tif", np.ones((8, 8, len(names.split()))), names.split())).roles
    assert tuple(map(roles.get, ("green", "red", NIR, SWIR))) == bands


def test_an_index_writes_polygons_and_a_preview(tmp_path):
    import pyogrio.raw

    before = save(tmp_path / "a.tif", GROUND * texture(1), SENTINEL)
    after = save(tmp_path / "b.tif", np.where(CHANGE[..., None], WATER, GROUND * texture(1)), SENTINEL)
    result = predict(
        before, after, method="ndwi", out=tmp_path / "flood.gpkg", output=Output(preview=tmp_path / "p.html")
    )
    assert pyogrio.raw.read(tmp_path / "flood.gpkg", layer="flood")[3][0].tolist() == ["new water"] * 2
    assert result.summary.areas == {"new water": 100 * CHANGE.sum(), "lost water": 0}
    assert "new water" in (tmp_path / "p.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"method": "nbr"}, "needs a band of near infrared.*--bands"),
        ({"method": "ndvi", "reading": Reading(bands=(3, 2, 1))}, "two different bands"),
        ({"method": "ndvi", "reading": Reading(bands=(9, 2))}, "has bands 1 to 4"),
        ({"method": "ndvi", "zero_level": (1, 2, 3)}, "one for each date"),
        ({"method": "ndvi", "probabilities": True}, "--probabilities"),
        ({"method": "spectral", "weights": "buildings"}, "--weights"),
        ({"method": "spectral", "zero_level": (0,)}, "--zero-level"),
        ({"method": "spectral", "after_bands": (1, 2)}, "4 and 2 bands"),
        ({"method": "spectral", "probabilities": True, "out": "change.gpkg"}, "for polygons"),
        ({"method": "mad"}, "choose from"),
    ],
)
def test_mistakes_are_named(flags, message):
    with pytest.raises(OrsiError, match=message):
        predict(*changed(4), **flags)


class Undecided:
    """Stands in for a network for RGB at half a metre that gives each of two kinds of change 0.3."""

    info = ModelInfo("changedet", "undecided", ("unchanged", "road", "roof"), 256, gsd=(0.5, 0.5))
    source, key, compute, batch, fixed_size = Path("undecided"), "key", Compute(), 1, None

    def for_one_shape(self):
        return self

    def __call__(self, pixels):
        return np.float32([0.4, 0.3, 0.3])[:, None, None] * np.ones((len(pixels), 1, *pixels.shape[1:3]), np.float32)


def test_the_probability_of_change_is_that_of_all_its_classes(monkeypatch):
    monkeypatch.setattr("changedet.weights.load_predictor", lambda weights, compute: Undecided())
    assert predict(*changed(3), probabilities=True).data.values == pytest.approx(0.6 * 255, abs=1)


def test_features_see_saturated_ground_alike_on_both_dates_but_keep_a_new_white_roof():
    halved = SaturatedAlike(Stretch(), Stretch(high=(512.0,)), 1.0)
    pixels = halved(np.uint8([[[200], [60], [200]]]), np.uint8([[[255], [255], [100]]]))
    assert pixels[0].tolist() == [[200, 200], [60, 127], [200, 50]]


def test_features_compare_the_dates_through_the_first_blocks_of_a_frozen_backbone(tmp_path, monkeypatch):
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    name = "test_vit.r160_in1k"
    save_file(timm.create_model(name, num_classes=0).state_dict(), tmp_path / f"{name}.safetensors")
    monkeypatch.setenv("ORSIKIT_MODELS", str(tmp_path))
    monkeypatch.setattr("changedet.methods.features.BACKBONE", name)
    before = (110 * texture(3)).astype(np.uint8)
    after = np.where(CHANGE[..., None], np.uint8([255, 0, 255]), before)
    flags = {"method": "features", "probabilities": True, "compute": Compute(device="cpu", runtime="torch")}
    assert predict(before, before, **flags).data.values.max() < 5
    blown = (before * 2.0).clip(0, 255).astype(np.uint8)
    assert predict(before, blown, **flags).data.values.max() < 5
    found = predict(before, after, **flags).data.values
    assert found[45, 65] > 5 * (found[150, 10] + 1.0)


def test_the_bundled_model_names_the_method_that_suits(tmp_path, monkeypatch):
    monkeypatch.setattr("changedet.weights.load_predictor", lambda weights, compute: Undecided())
    coarse = save(tmp_path / "coarse.tif", GROUND * texture(6), SENTINEL)
    with pytest.raises(OrsiError, match=r"pixels of 10 m, use --method spectral, or nbr for burns, ndvi .*, ndwi"):
        predict(coarse, coarse)
    with pytest.raises(OrsiError, match=r"for 6 bands, use --method spectral$"):
        predict(*changed(6))
    assert "for one band, use --method spectral" in str(predict(*changed(1)))
    assert "Imagery:" not in str(predict(*changed(3)))

import pickle

import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.warp import Resampling, calculate_default_transform, reproject

from changedet.pair import open_pair, read_pair
from orsikit.errors import OrsiError
from orsikit.scene import Reading

PLACE = Affine(0.5, 0, 500_000, 0, -0.5, 4_000_000)


def ground(side=256, seed=0):
    """Texture at several scales, between levels 40 and 170."""
    rng = np.random.default_rng(seed)
    layers = (rng.random((side // step, side // step, 3)) for step in (4, 8, 32))
    return (40 + 130 / 3 * sum(cv2.resize(layer, (side, side)) for layer in layers)).astype(np.uint8)


def save(path, pixels, transform=PLACE, crs="EPSG:32650", **profile):
    height, width, count = pixels.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, crs, transform, pixels.dtype, **profile) as file:
        file.write(pixels.transpose(2, 0, 1))
    return path


def seen(before, after, reading=Reading(), shift="auto", **options):
    """The pair, the two dates as a network gets them, and the mask."""
    with open_pair(before, after, reading, shift=shift, **options) as pair:
        pixels, valid = pair.read(pair.grid.window)
    return pair, *np.dsplit(pixels.astype(int), 2), valid


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(8), np.int16(3), np.float32(1e-3)])
def test_an_image_beside_itself_is_the_same_twice(scale):
    _, before, after, valid = seen(ground() * scale, ground() * scale)
    assert valid.all() and before.std() > 10
    assert np.array_equal(before, after)


@pytest.mark.parametrize(
    "brighten",
    [
        lambda image: (image * [1.3, 1.1, 0.8] + [10, 0, 25]).astype(np.uint8),
        lambda image: image.astype(np.uint16) * 20 + 3000,
        lambda image: image.astype(np.float32) / 900,
    ],
)
def test_a_brightened_copy_is_brought_back(brighten):
    _, before, after, _ = seen(ground(), brighten(ground()))
    assert np.array_equal(before, ground())
    assert abs(before - after).max() <= 1


def test_a_band_that_is_saturated_nearly_everywhere_is_not_blown_up_and_spoils_no_other():
    later = (ground() * [1, 1.2, 1] + [170, 0, 20]).clip(0, 255).astype(np.uint8)
    assert 0.99 > (later[..., 0] == 255).mean() > 0.9
    _, before, after, _ = seen(ground(), later)
    assert np.ptp(after[..., 0]) <= np.ptp(later[..., 0]) + 1
    assert abs(before - after)[..., 1:].max() <= 1


@pytest.mark.parametrize("cloudy", [0, 1])
@pytest.mark.parametrize("dtype, cloud", [(np.uint8, 250), (np.int16, 7000)])
def test_a_cloud_changes_nothing_elsewhere(dtype, cloud, cloudy):
    dates = [(ground() * gain).astype(dtype) for gain in ((1, 1.2) if dtype is np.uint8 else (4.0, 5.0))]
    _, clear, _, _ = seen(*dates)
    dates[cloudy][50:131, 70:151] = cloud
    _, before, after, _ = seen(*dates)
    elsewhere = dates[cloudy][..., 0] != cloud
    assert abs(before - after)[elsewhere].max() <= 3
    assert abs(before - clear)[elsewhere].mean() <= 3


def test_a_tile_that_changed_almost_wholly_keeps_its_change():
    later = ground(seed=1) + np.uint8([70, 30, 0])
    later[:32] = ground()[:32]
    pixels, _ = read_pair(ground(), later)
    assert np.array_equal(pixels, np.dstack([ground(), later]))


def test_eleven_bits_read_as_their_eight_bit_rendering():
    dates = ground(), (ground() * 1.2).astype(np.uint8)
    deep = read_pair(*(date.astype(np.uint16) * 8 + 4 for date in dates))[0]
    assert abs(deep.astype(int) - read_pair(*dates)[0]).max() <= 1


@pytest.mark.parametrize("side, x, y", [(256, 2, 0), (256, -11, 7), (768, 150, -140)])
def test_a_shift_is_measured_corrected_and_reported(side, x, y):
    pair, before, after, valid = seen(ground(side), np.roll(ground(side), (y, x), (0, 1)))
    assert (pair.shift.x, pair.shift.y) == pytest.approx((x, y), abs=0.05)
    assert pair.notes[0].startswith(f"Shift: {x:+.1f} px across, {y:+.1f} px down")
    assert pair.notes[0].endswith("; corrected")
    assert valid.sum() == (side - abs(x)) * (side - abs(y))
    assert np.array_equal(before[valid], after[valid])


def test_labelled_pairs_and_never_leave_a_shift():
    moved = np.roll(ground(), 20, 1)
    assert np.array_equal(read_pair(ground(), moved)[0][..., 3:], moved)
    pair, _, after, _ = seen(ground(), moved, shift="never")
    assert round(pair.shift.x) == 20 and np.array_equal(after, moved)


def test_a_small_shift_between_unlike_dates_is_corrected_only_on_request():
    later = (np.roll(ground(), 3, 1) * 0.3 + ground(seed=1) * 0.7).astype(np.uint8)
    pair, *_, valid = seen(ground(), later)
    assert round(pair.shift.x) == 3 and valid.all()
    assert seen(ground(), later, shift="always")[3].sum() == 256 * 253


def test_unrelated_ground_has_no_shift():
    assert seen(ground(), ground(seed=1))[0].shift is None


def test_differing_extents_give_the_overlap_and_windows_count_in_the_earlier_image(tmp_path):
    before = save(tmp_path / "a.tif", ground()[:200, :220])
    after = save(tmp_path / "b.tif", ground()[30:, 50:], PLACE @ Affine.translation(50, 30))
    pair, first, second, valid = seen(before, after)
    assert pair.output_grid.transform == PLACE @ Affine.translation(50, 30)
    assert valid.all() and np.array_equal(first, ground()[30:200, 50:220]) and np.array_equal(first, second)
    assert np.array_equal(seen(before, after, Reading(window=(60, 40, 20, 10)))[2], ground()[40:50, 60:80])
    valid = read_pair(before, after)[1]
    assert valid.shape == (200, 220) and valid.sum() == 170 * 170


@pytest.mark.parametrize("crs, size", [("EPSG:4326", 256), ("EPSG:32651", 400), ("EPSG:3857", 128)])
def test_a_reprojected_copy_falls_on_the_original(tmp_path, crs, size):
    bounds = *PLACE @ (0, 256), *PLACE @ (256, 0)
    transform, *_ = calculate_default_transform("EPSG:32650", crs, 256, 256, *bounds, dst_width=size, dst_height=size)
    warped = np.zeros((3, size, size), np.uint8)
    places = {"src_transform": PLACE, "src_crs": "EPSG:32650", "dst_transform": transform, "dst_crs": crs}
    reproject(ground().transpose(2, 0, 1), warped, dst_nodata=0, resampling=Resampling.cubic, **places)
    after = save(tmp_path / "b.tif", warped.transpose(1, 2, 0), transform, crs, nodata=0)
    pair, first, second, valid = seen(save(tmp_path / "a.tif", ground()), after)
    assert (pair.output_grid.transform, pair.output_grid.shape) == (PLACE, (256, 256))
    assert valid.mean() > 0.97
    assert abs(first - second)[valid].mean() < 0.8


def test_a_pixel_counts_only_where_both_dates_are_valid():
    before, after = ground().astype(np.float32), ground().astype(np.float32)
    before[:10], after[:, :20] = np.nan, np.nan
    _, first, second, valid = seen(before, after)
    assert valid[10:, 20:].all() and valid.sum() == 246 * 236
    assert np.array_equal(first, second)


def test_a_scene_that_is_nearly_all_nodata_is_still_stretched():
    scene = np.full((300, 4000, 1), np.nan, np.float32)
    scene[:128, :128] = ground(128)[..., :1] * 20.0
    _, first, _, valid = seen(scene, scene)
    assert first[valid].std() > 10


def test_each_date_has_its_own_bands():
    stack = np.dstack([ground(seed=1), ground()[..., ::-1]])
    _, before, after, _ = seen(ground(), stack, after_bands=(6, 5, 4))
    assert np.array_equal(before, after)


def test_colour_beside_grey_is_made_grey():
    _, before, after, _ = seen(ground().mean(2).astype(np.uint8), ground())
    assert np.array_equal(before, after)


def test_a_pickled_pair_reads_the_same(tmp_path):
    files = save(tmp_path / "a.tif", ground()), save(tmp_path / "b.tif", np.roll(ground(), 9, 0) + 20)
    with open_pair(*files, shift="auto") as pair, pickle.loads(pickle.dumps(pair)) as twin:
        assert twin.identity == pair.identity
        assert np.array_equal(twin.read(pair.grid.window)[0], pair.read(pair.grid.window)[0])


@pytest.mark.parametrize(
    "transform, crs",
    [
        (PLACE @ Affine.translation(256, 0), "EPSG:32650"),
        (PLACE, "EPSG:32618"),
        (PLACE, "EPSG:32635"),
        (Affine(1e-5, 0, 10, 0, -1e-5, 50), "EPSG:4326"),
    ],
)
def test_dates_that_do_not_overlap_are_refused(tmp_path, transform, crs):
    with pytest.raises(OrsiError, match=r"a\.tif and .*b\.tif do not overlap"):
        open_pair(save(tmp_path / "a.tif", ground()), save(tmp_path / "b.tif", ground(), transform, crs))


def test_plain_images_of_different_sizes_are_refused():
    with pytest.raises(OrsiError, match="256 x 256 and 256 x 200 pixels"):
        open_pair(ground(), ground()[:200])


@pytest.mark.parametrize("shape", [(1, 1), (5, 300), (33, 47)])
def test_tiny_and_flat_images_pass_unchanged(shape):
    _, before, after, _ = seen(np.full((*shape, 3), 90, np.uint8), np.full((*shape, 3), 140, np.uint8))
    assert (before == 90).all() and (after == 140).all()


def test_the_fire_pair_is_not_darkened_by_its_cloud(real_data):
    files = (real_data / "geotiff" / f"fire-{date}.tif" for date in ("before", "after"))
    _, before, after, _ = seen(*files, Reading(bands=(1, 2, 3)))
    assert np.median(before) > 60
    assert np.median(abs(before - after)) < 12


def test_levir_pairs_are_left_where_their_labels_are(real_data):
    for before in (real_data / "levir-cd/val/A").iterdir():
        after = before.parents[1] / "B" / before.name
        assert np.array_equal(np.dstack(seen(before, after)[1:3]), read_pair(before, after)[0])


def turned(image, degrees, scale=1.0, stretch=1.0):
    side = len(image)
    motion = cv2.getRotationMatrix2D((side / 2, side / 2), degrees, scale) * [[stretch], [1]]
    return cv2.warpAffine(image, motion, (side, side), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


@pytest.mark.parametrize("side, degrees, scale", [(256, 3, 1), (512, -2, 1.03), (512, 40, 0.9), (1536, 0.5, 1)])
def test_a_turned_copy_falls_on_the_original(tmp_path, side, degrees, scale):
    files = save(tmp_path / "a.tif", ground(side)), save(tmp_path / "b.tif", turned(ground(side), degrees, scale))
    pair, before, after, valid = seen(*files)
    assert (pair.turn.degrees, pair.turn.scale) == (pytest.approx(degrees, abs=0.05), pytest.approx(scale, abs=0.002))
    assert valid.mean() > 0.8 and abs(before - after)[valid].mean() < 1
    assert pair.notes[0].startswith("Turn: the later date is turned by") and pair.notes[0].endswith("; corrected")


def test_a_date_stretched_along_one_axis_falls_on_the_original():
    _, before, after, valid = seen(ground(512), turned(ground(512), 0, stretch=1.04))
    assert abs(before - after)[valid].mean() < 1


def test_a_turn_is_left_on_request_and_in_labelled_pairs():
    later = turned(ground(), 3)
    for shift in ("never", None):
        assert seen(ground(), later, shift=shift)[0].dates[1].motion is None


def test_dates_that_do_not_match_are_named_so():
    pair = seen(ground(512), ground(512, seed=1))[0]
    assert pair.turn is None and pair.notes[-1].startswith("Match: the dates have no detail in common")


def test_a_given_stretch_holds_for_both_dates():
    dates = ground().astype(np.uint16) * 3, ground().astype(np.uint16) * 4
    pair, before, after, _ = seen(*dates, Reading(stretch="0,768"))
    assert np.array_equal(before, ground()) and abs(before - after).max() <= 1
    assert "Stretch: 0 to 768 (as given); --stretch sets another" in pair.notes


def test_each_dates_offset_tag_is_applied_where_no_texture_matches(tmp_path):
    before, after = (ground(seed=seed).astype(np.uint16) * 5 + 1 for seed in (0, 1))
    files = save(tmp_path / "a.tif", before), save(tmp_path / "b.tif", after + 1000)
    for file, offset in zip(files, (0, -0.1), strict=True):
        with rasterio.open(file, "r+") as dataset:
            dataset.scales, dataset.offsets = [1e-4] * 3, [offset] * 3
    _, first, second, _ = seen(*files)
    assert abs(first.mean() - second.mean()) < 15 and first.std() > 20

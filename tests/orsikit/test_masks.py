import io

import cv2
import numpy as np
import pytest
from PIL import Image
from rasterio.windows import Window

from orsikit.errors import OrsiError
from orsikit.masks import IGNORE, MaskOptions, decide_encoding, read_mask, stored
from orsikit.scene.storage import open_gdal

SHAPES = np.zeros((48, 64), np.uint8)
cv2.circle(SHAPES, (20, 22), 12, 1, -1)
SHAPES[6:30, 41:58] = 1
IDS = np.repeat(np.arange(9, dtype=np.uint8), 8)[None].repeat(16, 0)
SOFT = np.where(SHAPES, 160, 0) + cv2.blur(SHAPES * np.float32(95), (3, 3))
LEGEND = np.array([(0, 0, 0), (0, 0, 255), (0, 128, 0), (255, 0, 0)], np.uint8)
FOUR = IDS[:, :32]


def png(pixels, palette=None, suffix=".png", **settings):
    def write(stem):
        image = Image.fromarray(pixels)
        if palette is not None:
            image.putpalette(np.ravel(palette).tolist())
        image.save(stem.with_suffix(suffix), **settings)
        return stem.with_suffix(suffix)

    return write


def tif(pixels, valid=None, colormap=None, **profile):
    def write(stem):
        bands = np.atleast_3d(pixels).transpose(2, 0, 1)
        size = dict(zip(("count", "height", "width"), bands.shape, strict=True))
        with open_gdal(stem.with_suffix(".tif"), "w", dtype=pixels.dtype, **size, **profile) as file:
            file.write(bands)
            if valid is not None:
                file.write_mask(valid)
            if colormap:
                file.write_colormap(1, colormap)
        return stem.with_suffix(".tif")

    return write


def after_jpeg(pixels, quality):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(buffer))


@pytest.fixture
def decode(tmp_path):
    def decode(*writers, binary=False, **options):
        paths = [write(tmp_path / f"mask{number}") for number, write in enumerate(writers)]
        decode.encoding = decide_encoding(paths, MaskOptions(**options), binary=binary)
        return [read_mask(path, decode.encoding) for path in paths]

    return decode


WHITE = SHAPES * 255
OPAQUE = np.full_like(SHAPES, 255)
BINARY = {
    "0/1": png(SHAPES),
    "0/255": png(WHITE),
    "0/100": png(SHAPES * 100),
    "1-bit": png(SHAPES > 0),
    "1-bit TIFF": tif(SHAPES, nbits=1),
    "BMP": png(WHITE, suffix=".bmp"),
    "GIF": png(WHITE, suffix=".gif"),
    "16-bit 0/1": png(SHAPES.astype(np.uint16)),
    "16-bit 0/255": png(WHITE.astype(np.uint16)),
    "16-bit 0/65535": png(SHAPES * np.uint16(65535)),
    "int32": tif(SHAPES.astype(np.int32)),
    "float": tif(SHAPES.astype(np.float32)),
    "palette": png(SHAPES, [(0, 0, 0), (128, 0, 0)]),
    "palette on white": png(SHAPES, [(255, 255, 255), (255, 0, 0)]),
    "palette, white first": png(1 - SHAPES, [(255, 255, 255), (0, 0, 0)]),
    "TIFF palette": tif(SHAPES, colormap={0: (0, 0, 0), 1: (255, 0, 0)}),
    "RGB": png(np.dstack([WHITE] * 3)),
    "RGB 0/1": png(np.dstack([SHAPES] * 3)),
    "RGB TIFF": tif(np.dstack([WHITE] * 3)),
    "RGBA": png(np.dstack([WHITE] * 3 + [OPAQUE])),
    "grey and alpha": png(np.dstack([WHITE, OPAQUE])),
    "white on transparent": png(np.dstack([OPAQUE] * 3 + [WHITE])),
    "red": png(LEGEND[SHAPES * 3]),
    "anti-aliased": png(SOFT.astype(np.uint8)),
    "anti-aliased 16-bit": png((SOFT * 257).astype(np.uint16)),
    "anti-aliased float": tif((SOFT / 255).astype(np.float32)),
    "anti-aliased red": png(np.dstack([SOFT, 0 * SOFT, 0 * SOFT]).astype(np.uint8)),
    "anti-aliased alpha": png(np.dstack([OPAQUE] * 3 + [SOFT.astype(np.uint8)])),
    "JPEG 50": png(WHITE, suffix=".jpg", quality=50),
    "JPEG 100": png(WHITE, suffix=".jpg", quality=100),
    "JPEG 0/100": png(SHAPES * 100, suffix=".jpg", quality=90),
    "JPEG RGB": png(np.dstack([WHITE] * 3), suffix=".jpg"),
    "JPEG red": png(LEGEND[SHAPES * 3], suffix=".jpg", quality=90, subsampling=0),
    "JPEG saved as PNG": png(after_jpeg(WHITE, 75)),
    "JPEG 30 saved as PNG": png(after_jpeg(WHITE, 30)),
    "JPEG 70 saved as PNG": png(after_jpeg(WHITE, 70)),
    "JPEG 100 saved as PNG": png(after_jpeg(WHITE, 100)),
    "JPEG in TIFF": tif(WHITE, compress="jpeg"),
    "unused nodata tag": tif(SHAPES, nodata=255),
}


@pytest.mark.parametrize("form", BINARY)
def test_every_encoding_gives_the_same_labels(decode, form):
    assert np.array_equal(decode(BINARY[form])[0], SHAPES)
    assert len(decode.encoding.classes) == 2


def test_forms_of_white_on_black_mix_in_one_data_set(decode):
    forms = "0/255", "1-bit", "16-bit 0/65535", "palette, white first", "RGBA", "anti-aliased", "JPEG 50"
    for form, labels in zip(forms, decode(*(BINARY[form] for form in forms)), strict=True):
        assert np.array_equal(labels, SHAPES), form


def test_blended_grey_is_foreground_above_128_even_with_a_colour_cast(decode):
    pixels = np.dstack([WHITE] * 3)
    pixels[0, :5] = [(128, 128, 128), (129, 129, 129), (127, 128, 129), (131, 130, 127), (70, 70, 71)]
    assert decode(png(pixels))[0][0, :5].tolist() == [0, 1, 0, 1, 0]
    assert str(decode.encoding) == "above 128 = foreground"


@pytest.mark.parametrize(
    "write", [png(IDS), png(IDS.astype(np.uint16)), png(np.dstack([IDS] * 3)), tif(IDS.astype(np.float32))]
)
def test_class_ids_are_kept(decode, write):
    assert np.array_equal(decode(write)[0], IDS)
    assert len(decode.encoding.classes) == 9


def test_palette_indices_are_the_classes(decode):
    assert np.array_equal(decode(png(FOUR, LEGEND[[0, 3, 1, 2]]))[0], FOUR)


def test_the_data_set_decides_not_the_file(decode):
    one, five, empty = decode(png(SHAPES), png(SHAPES * 5), png(SHAPES * 0))
    assert (one.max(), five.max(), empty.max()) == (1, 5, 0)
    faint = np.zeros_like(SHAPES)
    faint[3, 3] = 1
    assert decode(BINARY["anti-aliased"], png(faint))[1].max() == 0


def test_a_class_one_pixel_wide_is_no_noise(decode):
    pixels = FOUR.copy()
    pixels[5] = 7
    pixels[9] = 255
    assert np.array_equal(decode(png(pixels))[0], pixels)
    assert str(decode.encoding).endswith("7 = class 7; 255 = ignored")


def test_scattered_colour_codes_are_no_noise(decode):
    ids = np.random.default_rng(0).integers(0, 4, (16, 16))
    assert np.array_equal(decode(png(LEGEND[ids]))[0], ids)


def test_colour_codes_survive_jpeg(decode):
    (clean,) = decode(png(LEGEND[FOUR]))
    (noisy,) = decode(png(LEGEND[FOUR], suffix=".jpg", quality=95, subsampling=0))
    assert np.array_equal(clean, FOUR)
    assert np.array_equal(noisy, FOUR)


def three(*values, dtype=np.uint8):
    return np.array(values, dtype)[IDS[:, :24]]


ON_WHITE = png(three((255, 255, 255), (0, 0, 255), (255, 0, 0)))


@pytest.mark.parametrize(
    ("write", "flag", "options", "expected"),
    [
        (png(three(0, 1, 255)), "--ignore-value 255", {"ignore_value": (255,)}, (0, 1, IGNORE)),
        (png(three(0, 1, 255)), "--foreground 1 255", {"foreground": ("1,255",)}, (0, 1, 1)),
        (png(three(0, 128, 255)), "--class-values", {"class_values": (0, 255, 128)}, (0, 2, 1)),
        (png(three(0, 128, 255)), "--ignore-value 128", {"ignore_value": "128"}, (0, IGNORE, 1)),
        (png(three(0, 128, 255)), "--mask-threshold", {"mask_threshold": 100}, (0, 1, 1)),
        (png(three(1, 2, 1)), "--background 1", {"background": 1}, (0, 1, 0)),
        (png(three(1, 2, 1)), "--background 0", {"background": 0}, (1, 2, 1)),
        (ON_WHITE, "--background 'white'", {"background": "white"}, (0, 1, 2)),
        (ON_WHITE, "--class-values", {"class_values": ("white", "#ff0000", "blue")}, (0, 2, 1)),
        (png(three((255,) * 3, (255, 0, 0), (0,) * 3)), "--background", {"background": "black"}, (2, 1, 0)),
        (tif(three(0, 1, 0), nodata=0), "--label-nodata keep", {"label_nodata": "keep"}, (0, 1, 0)),
        (tif(three(0, 255, 0), nodata=255), "--label-nodata keep", {"label_nodata": "keep"}, (0, 1, 0)),
        (png(three(0, 255, 0), transparency=255), "--label-nodata keep", {"label_nodata": "keep"}, (0, 1, 0)),
        (tif(three(0, 1, 2), nodata=2), "--label-nodata ignore", {"label_nodata": "ignore"}, (0, 1, IGNORE)),
        (tif(three(0, 1, -1, dtype=np.int16)), "--ignore-value -1", {"ignore_value": (-1,)}, (0, 1, IGNORE)),
        (png(three(0, 1, 65535, dtype=np.uint16)), "--ignore-value 65535", {"ignore_value": (65535,)}, (0, 1, IGNORE)),
        (png(three(0, 8, 0), suffix=".jpg", quality=100), "--mask-threshold", {"mask_threshold": 4}, (0, 1, 0)),
    ],
)
def test_ambiguity_stops_and_the_named_option_settles_it(decode, write, flag, options, expected):
    with pytest.raises(OrsiError, match=f"mask0.*{flag}"):
        decode(write)
    assert np.array_equal(decode(write, **options)[0], three(*expected))


def test_files_of_0_1_among_files_of_0_255_are_not_lost_as_noise(decode):
    for other in ("0/255", "anti-aliased", "JPEG 50"):
        writers = BINARY["0/1"], BINARY[other]
        with pytest.raises(OrsiError, match="--foreground 1 255"):
            decode(*writers)
        assert all(np.array_equal(labels, SHAPES) for labels in decode(*writers, foreground=(1, 255)))


def test_an_ignored_area_beside_blended_edges(decode):
    pixels = SOFT.astype(np.uint8)
    pixels[40:] = 128
    with pytest.raises(OrsiError, match="--ignore-value 128"):
        decode(png(pixels))
    assert np.array_equal(decode(png(pixels), ignore_value=(128,))[0], np.where(pixels == 128, IGNORE, SHAPES))


@pytest.mark.parametrize(
    "write",
    [
        tif(three(0, 1, 255), nodata=255),
        tif(three(0, 255, 128), nodata=128),
        png(three(0, 1, 255), transparency=255),
        tif(three(0, 1, -9999, dtype=np.int16), nodata=-9999),
        tif(three(0, 255, 65535, dtype=np.uint16), nodata=65535),
        tif(three(0, 1, np.nan, dtype=np.float32)),
        tif(three(0, 255, 255), valid=three(1, 1, 0) > 0),
        png(three((0, 255), (255, 255), (0, 0))),
    ],
)
def test_nodata_is_ignored(decode, write):
    assert np.array_equal(decode(write)[0], three(0, 1, IGNORE))


def test_inverted_and_merged_classes(decode):
    with pytest.raises(OrsiError, match="black shapes on white"):
        decode(png(255 - WHITE))
    assert np.array_equal(decode(png(255 - WHITE), background="black")[0], 1 - SHAPES)
    assert np.array_equal(decode(png(255 - SOFT.astype(np.uint8)), background="white")[0], SHAPES)
    assert np.array_equal(decode(png(IDS), binary=True)[0], IDS > 0)
    assert np.array_equal(decode(png(IDS), foreground=(3, 7))[0], np.isin(IDS, (3, 7)))


def test_unknown_classes_are_named_with_their_file(decode):
    with pytest.raises(OrsiError, match=r"mask1.png: unknown class 3"):
        decode(png(SHAPES), png(FOUR), class_names=("none", "road", "pond"))
    with pytest.raises(OrsiError, match=r"mask1.png: unknown class #ff0000"):
        decode(png(SHAPES * 0), png(LEGEND[FOUR]), class_values=("black", "blue", "green"))


def test_a_photograph_is_no_label(decode):
    with pytest.raises(OrsiError, match=r"mask0.png"):
        decode(png(np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)))
    with pytest.raises(OrsiError, match=r"mask0.png"):
        decode(png(np.random.default_rng(0).integers(0, 256, (40, 40), np.uint8)))


@pytest.mark.parametrize("palette", [None, LEGEND])
def test_exif_rotation_is_applied(decode, palette):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert np.array_equal(decode(png(FOUR, palette, exif=exif))[0], np.rot90(FOUR, -1))


def test_a_large_label_is_counted_in_strips_and_read_by_window(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "WHOLE_PIXELS", 16 * 10)
    path = tif(np.ascontiguousarray(IDS.T))(tmp_path / "large")
    assert stored.label_histogram(path).counts == dict.fromkeys(range(9), 128)
    assert np.array_equal(read_mask(path, decide_encoding([path]), Window(2, 30, 5, 40)), IDS.T[30:70, 2:7])

"""Stored values that are read through GDAL, by window."""

import re
import threading
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS
from rasterio.enums import MaskFlags
from rasterio.errors import CRSError, RasterioError
from rasterio.windows import Window

from orsikit.errors import OrsiError
from orsikit.files import input_fingerprint
from orsikit.files.inputs import sidecars
from orsikit.scene import strips
from orsikit.scene.decoding import decode_once, is_kept
from orsikit.scene.grid import Grid
from orsikit.scene.sensor import SensorGrid
from orsikit.scene.sparse import EvenBlocks, find_even_blocks
from orsikit.scene.storage import Array, Storage, check_whole, open_gdal


class Dataset(Storage):
    """Whatever GDAL opens, read by window. A closed or pickled one opens again when it is read."""

    def __init__(self, name: str, stated_crs: CRS | None = None) -> None:
        self.name, self._lock = name, threading.RLock()
        self._dataset: Any = None
        self._caches: dict[Hashable, Any] = {}
        try:
            with self._access("not an image that GDAL can open") as dataset:
                self._describe(dataset, None if dataset.transform.is_identity else dataset.crs or stated_crs)
        except OrsiError:
            self.close()
            raise

    @abstractmethod
    def _open(self) -> Any:
        """A new rasterio dataset."""

    def _options(self) -> dict[str, object]:
        return {"GDAL_ERROR_ON_LIBJPEG_WARNING": True, "GDAL_PNG_WHOLE_IMAGE_OPTIM": False}

    def _error(self, cause: str, detail: str) -> OrsiError:
        return OrsiError(f"{self.name}: {cause} ({detail}); copy or export it again")

    def _describe(self, dataset: Any, crs: CRS | None) -> None:
        if not dataset.count:
            raise OrsiError(f"{self.name} holds several data sets and no bands; extract one with gdal_translate")
        if "complex" in dataset.dtypes[0]:
            raise OrsiError(f"{self.name} holds complex values; convert them to amplitude first")
        latitude = (dataset.transform @ (dataset.width / 2, dataset.height / 2))[1]
        if crs and crs.is_geographic and abs(latitude) > 90:
            remedy = "set it with gdal_edit" if dataset.crs else "correct or remove the .prj beside it"
            raise OrsiError(f"{self.name}: its CRS is in degrees but its coordinates are not; {remedy}")
        self.grid = Grid(dataset.width, dataset.height, dataset.transform, crs)
        self.sensor = SensorGrid.of(dataset, self.name)
        self.colours = tuple(colour.name for colour in dataset.colorinterp)
        self.is_result = dataset.count == 1 and dataset.tags().get("software", "").startswith("orsikit")
        if self.is_result:
            self.colours = ("gray",)  # our colour table only shows the values
        self.dtype, self.nodata, self.band_nodata = np.result_type(*dataset.dtypes), dataset.nodata, dataset.nodatavals
        self.descriptions = tuple(description or "" for description in dataset.descriptions)
        if set(dataset.scales) - {0, 1} or any(dataset.offsets):
            self.scaling = tuple(zip((scale or 1.0 for scale in dataset.scales), dataset.offsets, strict=True))
        bits = dataset.tags(1, "IMAGE_STRUCTURE").get("NBITS") or dataset.tags(ns="IMAGE_STRUCTURE").get("NBITS")
        self.bits = int(bits) if bits and self.dtype.kind != "f" else None
        if self.colours[0] == "palette":
            self.palette = np.array(list(dataset.colormap(1).values()), np.uint8)
        self._masks = _mask_bands(dataset)
        self._whole = dataset.driver in ("PNG", "JPEG")  # these would decode from the top for each window
        if self._whole:
            check_whole(self.name, dataset.width, dataset.height)
            self.is_picture = self.dtype == np.uint8
        striped = dataset.driver == "GTiff" and dataset.block_shapes[0][1] == dataset.width
        row = dataset.width * dataset.count * self.dtype.itemsize
        self._wide = striped and row > strips.WIDE_ROW
        self.cached_bytes = row * (
            dataset.height if self._whole else min(dataset.height, strips.ROWS) if self._wide else 0
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_dataset", "_caches", "_lock")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _dataset=None, _caches={}, _lock=threading.RLock())

    @contextmanager
    def _access(self, cause: str = "damaged or truncated") -> Iterator[Any]:
        """The rasterio dataset, for one thread at a time, with GDAL's errors as ours."""
        try:
            with self._lock, rasterio.Env(**self._options()):
                self._dataset = self._dataset or self._open()
                yield self._dataset
        except (RasterioError, CPLE_BaseError) as error:
            raise self._error(cause, " ".join(str(error.__cause__ or error).split())) from None

    def read(self, bands: Sequence[int], window: Window, step: int = 1) -> np.ndarray:
        bands = list(bands)
        even = self.even_blocks if step > 1 and window == self.grid.window else None
        with self._access() as dataset:
            kept = step == 1 and len(set(dataset.dtypes)) == 1 and is_kept(self.grid, dataset.count)
            if kept or self._whole:
                if "whole" not in self._caches:
                    self._caches["whole"] = Array(decode_once(self.identity, dataset.read).transpose(1, 2, 0))
                return self._caches["whole"].read(bands, window, step)
            if step == 1:
                return self._through_rows(partial(self._decode, bands), window, bands, self.dtype)
            values = np.empty((-(-window.height // step), -(-window.width // step), len(bands)), self.dtype)
            if even and not dataset.overviews(1):
                even.survey(partial(self._decode, bands), self.grid.shape, bands, values)
                return values
            return self._decode(bands, window, values)

    def _decode(self, bands: list[int], window: Window, out: np.ndarray | None = None) -> np.ndarray:
        out = np.empty((window.height, window.width, len(bands)), self.dtype) if out is None else out
        if len(set(self._dataset.dtypes)) == 1:
            self._dataset.read(bands, window=window, out=out.transpose(2, 0, 1))
        else:  # a stack of files; rasterio reads one type at a time
            for index, band in enumerate(bands):
                out[..., index] = self._dataset.read(band, window=window, out_shape=out.shape[:2])
        return out

    def _through_rows(
        self, decode: Callable[[Window], np.ndarray], window: Window, bands: list[int], dtype: np.dtype
    ) -> np.ndarray:
        if not self._wide or window.width == self.grid.width:
            return decode(window)
        if (key := tuple(bands)) not in self._caches:
            self._caches[key] = strips.RowCache(self.grid.width, len(bands), dtype)
        return self._caches[key].read(window, decode)

    @property
    def has_mask(self) -> bool:
        """Whether `read_mask` gives one."""
        return bool(self._masks)

    def read_mask(self, window: Window) -> np.ndarray | None:
        if not self._masks:
            return None
        with self._access() as dataset:

            def decode(part: Window) -> np.ndarray:
                return dataset.read_masks(self._masks, window=part).any(axis=0)[..., None]

            return self._through_rows(decode, window, [0], np.dtype(bool))[..., 0]

    def close(self) -> None:
        with self._lock:
            for held in filter(None, (self._dataset, *self._caches.values())):
                held.close()
            self._dataset, self._caches = None, {}


class File(Dataset):
    """A local file."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        # GDAL leaves the .prj beside a world file unread. Read it first, as only opening clears GDAL's last error.
        prj = next((file for file in sidecars(path) if file.suffix.lower() == ".prj"), None)
        stated = _read_prj(prj) if prj else None
        super().__init__(str(path), stated)
        if prj and not self.grid.crs and not stated:
            self.notes = (f"CRS: none, as {prj.name} cannot be read; write WKT or a code such as EPSG:32650 into it",)

    def _open(self) -> Any:
        return open_gdal(self._path)

    def _describe(self, dataset: Any, crs: CRS | None) -> None:
        super()._describe(dataset, crs)
        self._files = [Path(file) for file in dataset.files]
        if dataset.driver == "ENVI":  # GDAL reads what a short file lacks as zeros
            needed = dataset.width * dataset.height * dataset.count * self.dtype.itemsize
            if self._path.stat().st_size < needed and dataset.tags(ns="ENVI").get("file_compression") != "1":
                raise OrsiError(f"{self.name}: truncated (shorter than its header says); copy or export it again")

    @property
    def identity(self) -> str:
        return input_fingerprint(self._path, *self._files)

    @cached_property
    def even_blocks(self) -> EvenBlocks | None:  # type: ignore[override]
        with self._access() as dataset:
            return find_even_blocks(dataset, self._path)


def _read_prj(prj: Path) -> CRS | None:
    """The CRS in a .prj as WKT, a PROJ string or a code such as EPSG:32650; None where it holds anything else."""
    text = prj.read_text(encoding="utf-8-sig", errors="replace").strip()
    try:
        with rasterio.Env():  # not CRS.from_user_input, which would also follow a path or a URL
            if epsg := re.fullmatch(r"EPSG:(\d{1,9})", text, re.IGNORECASE):
                return CRS.from_epsg(epsg[1])
            crs = CRS.from_proj4(text) if text.startswith("+") else CRS.from_wkt(text)
            code = crs.to_epsg(confidence_threshold=100)
    except CRSError:
        return None
    return CRS.from_epsg(code) if code else crs


def _mask_bands(dataset: Any) -> list[int]:
    """The bands whose GDAL masks say more than alpha and nodata values do: mask bands, and NODATA_VALUES."""
    flags = [set(flags) for flags in dataset.mask_flag_enums]
    if MaskFlags.per_dataset in flags[0] and MaskFlags.alpha not in flags[0]:
        return [1]
    return [band for band, own in enumerate(flags, 1) if not own]

"""Which of a file's bands a model gets."""

from orsikit.errors import OrsiError
from orsikit.model_info import ModelInfo
from orsikit.scene.storage import RGBA, Storage


def choose_bands(storage: Storage, asked: tuple[int, ...] | None, info: ModelInfo | None) -> tuple[int, ...]:
    """The bands to read, from 1: those `asked` for, else the checkpoint's, else by colour tags.

    One band is repeated to make up three. Without a model, as many are taken as were asked for, or three.
    """
    colours = RGBA if storage.palette is not None else storage.colours
    count = len(colours)
    needed = info.bands if info else len(asked) if asked and len(asked) > 1 else 3
    imagery = [band for band, colour in enumerate(colours, 1) if colour != "alpha"]
    if asked:
        if not all(1 <= band <= count for band in asked):
            raise OrsiError(f"{storage.name} has bands 1 to {count}, but --bands asks for {','.join(map(str, asked))}")
        chosen = list(asked)
    elif info and info.band_order and max(info.band_order) <= count:
        chosen = list(info.band_order)
    elif needed == 3 and set(RGBA[:3]) <= set(colours):
        chosen = [colours.index(colour) + 1 for colour in RGBA[:3]]
    elif len(imagery) in (1, needed) or count < needed:
        chosen = imagery
    elif count == needed > 3:  # GDAL tags the fourth of four 8-bit bands as alpha by default
        chosen = list(range(1, count + 1))
    else:
        raise OrsiError(
            f"{storage.name} has {count} bands and nothing says which {needed} to use; "
            "name them with --bands, counted from 1 (red, green, blue is often --bands 3,2,1)"
        )
    if len(chosen) == 1 and needed == 3:
        chosen *= 3
    if len(chosen) != needed:
        raise OrsiError(
            f"{storage.name}: the model takes {needed} bands but would get {len(chosen)}; check the file and --bands"
        )
    return tuple(chosen)

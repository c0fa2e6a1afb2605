"""Decide one encoding for all of a data set's label files, or stop where their values can mean two things."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

import numpy as np
from PIL import ImageColor

from orsikit.errors import OrsiError, raise_all
from orsikit.inspection import inspect_all
from orsikit.masks.encoding import Encoding, as_colours, spell
from orsikit.masks.options import IGNORE, MaskOptions
from orsikit.masks.stored import Census, Value, as_value, take_census

MAX_ID = 63  # larger values are taken for shades of grey, unless classes are named for them
NOISE = 32  # how far compression moves a value
SOLID_SHARE = 0.25  # of a value's pixels lie inside an area of that value, if it is a class
MAX_COLOURS = 32


@dataclass
class _Found:
    """The values in all files together, less the ignored ones."""

    counts: Counter[Value] = field(default_factory=Counter)
    solid: Counter[Value] = field(default_factory=Counter)
    example: dict[Value, Path] = field(default_factory=dict)
    lossless: set[Value] = field(default_factory=set)

    @property
    def values(self) -> list[Value]:
        return sorted(self.counts, key=lambda value: value if isinstance(value, tuple) else (value,) * 3)

    @property
    def levels(self) -> list[Value]:
        """The values that fill areas."""
        return [value for value in self.values if self.solid[value] >= SOLID_SHARE * self.counts[value]]

    def stop(self, value: Value, doubt: str) -> NoReturn:
        raise OrsiError(f"{self.example[value]}: {doubt}")


def decide_encoding(paths: Iterable[Path], options: MaskOptions = MaskOptions(), *, binary: bool = False) -> Encoding:
    """The encoding that label files share. With `binary`, all classes but the background become one."""
    censuses, problems = inspect_all(take_census, list(paths), "labels")
    raise_all(problems)
    return decide(list(censuses.values()), options, binary=binary)


def decide(censuses: Sequence[Census], options: MaskOptions, *, binary: bool) -> Encoding:
    """The encoding of files that have been counted already."""
    given = [bool(options.foreground), bool(options.class_values), options.mask_threshold is not None]
    if sum(given) > 1:
        raise OrsiError("--foreground, --class-values and --mask-threshold each say what the labels mean; give one")
    ignored = _parse(options.ignore_value)
    named = {*ignored, *_parse(options.foreground), *_parse(options.class_values), *_background(options)}
    literal = options.mask_threshold is not None or any(not isinstance(v, tuple) and v > 255 for v in named)
    encoding = Encoding(
        classes=(),
        indexed=_palettes_hold_ids(censuses) and not any(isinstance(value, tuple) for value in named),
        wide=not literal and any(c.form.sixteen_bit and 65535 in c.counts and c.form.nodata != 65535 for c in censuses),
        nodata_ignored=options.label_nodata != "keep",
        # Where the background is drawn opaque, transparency must mean something else.
        transparent_ignored=any(c.transparent and (c.solid[0] or len(c.solid) > 1 and c.solid[255]) for c in censuses),
    )
    if encoding.wide and any(c.form.sixteen_bit and any(c.solid[v] for v in range(1, 256)) for c in censuses):
        encoding = dataclasses.replace(encoding, wide=False)  # scaling would lose small ids
    found = _gather(censuses, encoding, ignored)
    if options.label_nodata is None:
        _check_nodata(censuses, found, ignored)
    encoding = _rule(found, options, encoding)
    if clash := [value for value in ignored if value in encoding.ids and (options.foreground or options.class_values)]:
        raise OrsiError(f"{spell(clash)} is given both as a class and in --ignore-value; keep one")
    ids = {value: min(number, 1) if binary and number != IGNORE else number for value, number in encoding.ids.items()}
    count = max([2, *(number + 1 for number in ids.values() if number != IGNORE)])
    names = options.class_names[: 2 if binary else None]
    if binary and len(options.class_names) > 2:
        names = ()
    if names and len(names) < count:
        unnamed = [value for value, number in ids.items() if len(names) <= number != IGNORE and value in found.counts]
        place = f"{found.example[unnamed[0]]}: unknown class {spell(unnamed)}: " if unnamed else ""
        raise OrsiError(f"{place}{len(names)} names for {count} classes; list all in --class-names, background first")
    if len(names) > 2 and (encoding.threshold is not None or ids.get(255) == count - 1 == 1):
        raise OrsiError(f"{len(names)} classes are named, but the labels hold only 0 and 255; give two --class-names")
    names = names or ("background", *(["foreground"] if count == 2 else [f"class {n}" for n in range(1, count)]))
    return dataclasses.replace(encoding, classes=tuple(names), ids=ids | dict.fromkeys(ignored, IGNORE))


def _parse(given: Iterable[str | float]) -> list[Value]:
    values: list[Value] = []
    for word in " ".join(map(str, given)).replace(",", " ").split():
        try:
            values.append(float(word))
        except ValueError:
            try:
                values.append(as_value(ImageColor.getrgb(word)[:3]))
            except ValueError:
                raise OrsiError(f"'{word}' is no label value; give a number, a colour's name or '#rrggbb'") from None
    return values


def _background(options: MaskOptions) -> list[Value]:
    values = [] if options.background is None else _parse([options.background])
    if len(values) > 1:
        raise OrsiError(f"--background takes one value, not {options.background}; write a colour as '#rrggbb'")
    return values


def _palettes_hold_ids(censuses: Sequence[Census]) -> bool:
    """Whether palettes only colour class ids for display. An optimiser's are grey, or differ from file to file."""
    entries = {(index, shown) for c in censuses for index, shown in enumerate(c.form.palette) if index in c.counts}
    shown = dict(entries)
    if len(shown) < len(entries) or any(isinstance(v, tuple) for c in censuses if not c.form.palette for v in c.counts):
        return False
    if len(set(shown.values())) < len(shown) and not any(map(_is_colour, shown.values())):
        return max(shown.values()) == min(shown.values())  # no palette was set: all indices show the same
    totals = sum((census.counts for census in censuses if census.form.palette), Counter[Value]())
    background_first = shown.get(0) == 0 or (totals.most_common(1) or [(1, 0)])[0][0] == 0
    return any(map(_is_colour, shown.values())) and background_first and len(shown) <= MAX_ID + 1


def _is_colour(value: Value) -> bool:
    return isinstance(value, tuple)


def _gather(censuses: Sequence[Census], encoding: Encoding, ignored: Collection[Value]) -> _Found:
    found = _Found()
    for census in censuses:
        for stored, count in census.counts.items():
            value = encoding.meant(stored, census.form)
            if value not in ignored and not (encoding.nodata_ignored and stored == census.form.nodata):
                found.counts[value] += count
                found.solid[value] += census.solid[stored]
                found.example.setdefault(value, census.path)
                if not census.lossy:
                    found.lossless.add(value)
    return found


def _check_nodata(censuses: Sequence[Census], found: _Found, ignored: Collection[Value]) -> None:
    """Stop where a nodata tag may be a class: tools set 0 or 255 whether or not the labels use it."""
    ids_only = all(_is_colour(value) or value <= MAX_ID for value in found.counts)  # type: ignore[operator]
    other_foreground = any(found.levels) or (ids_only and any(found.counts))
    for census in censuses:
        tag = census.form.nodata
        if tag is None or not census.counts[tag] or tag in ignored:
            continue
        if 0 <= tag <= MAX_ID or tag in found.counts or (tag in (255, 65535) and not other_foreground):
            raise OrsiError(
                f"{census.path}: its nodata tag {tag:g} may also be a class; pass --label-nodata keep if these "
                "pixels are labelled, or --label-nodata ignore if they are not"
            )


def _rule(found: _Found, options: MaskOptions, base: Encoding) -> Encoding:
    """`base` with the rule for values that the options give, or else the one that the values show."""
    if options.mask_threshold is not None:
        return dataclasses.replace(base, threshold=options.mask_threshold)
    coloured = any(map(_is_colour, found.counts))
    blended = not coloured and _is_blended(found)
    background = _background(options)
    if blended and background in ([], [0]) and _parse(options.foreground or options.class_values[1:]) in ([], [255]):
        return dataclasses.replace(base, threshold=128)
    greys = [value for value in found.values if not isinstance(value, tuple)]
    if not coloured and any(0 < grey < 1 for grey in greys) and greys[0] >= 0 and greys[-1] <= 1:
        return dataclasses.replace(base, threshold=0.5)
    noisy = blended or (coloured and _is_noisy(found))
    codes = [0, 255] if blended else _colour_codes(found) if noisy else found.values
    if listed := _parse(options.class_values):
        if len(set(listed)) < len(listed) or not 2 <= len(listed) <= IGNORE:
            raise OrsiError(f"--class-values needs 2 to {IGNORE} different values, background first")
        ids = {value: number for number, value in enumerate(listed)}
        noisy |= not coloured and found.lossless <= set(listed) < {*listed, *codes} and max(greys) > MAX_ID
        known = [*listed, *_parse(options.ignore_value)]
        unknown = [code for code in codes if _distance(code, known) > (2 * NOISE if noisy else 0)]
        raise_all(
            [
                f"{found.example[code]}: unknown class {spell([code])}; add it to --class-values or --ignore-value"
                for code in unknown
                if coloured or not noisy
            ]
        )
    elif chosen := _parse(options.foreground):
        ids = {code: int(_distance(code, chosen) <= (2 * NOISE if noisy else 0)) for code in codes}
    elif not coloured and not background:
        ids = _grey_ids(found, greys, len(options.class_names))
    else:
        ids = _ids_after_background(found, codes, background, noisy)
    return dataclasses.replace(base, ids=ids, nearest=noisy)


def _is_blended(found: _Found) -> bool:
    """Whether grey values are 0 and 255 with anti-aliasing or compression noise between them."""
    greys = [value for value in found.values if not isinstance(value, tuple)]
    levels = set(found.levels)
    stray = [grey for grey in greys if grey not in (0, 255)]
    if not stray or greys[0] < 0 or not 255 - NOISE <= greys[-1] <= 255:
        return False
    if any(
        grey in levels and (NOISE < grey < 255 - NOISE or (grey <= NOISE and grey in found.lossless)) for grey in stray
    ):
        return False
    fringe = [grey for grey in stray if grey not in levels]
    return found.lossless.isdisjoint(stray) or (len(fringe) > 1 and fringe[-1] > MAX_ID)


def _is_noisy(found: _Found) -> bool:
    """Whether colours are blended or compressed: there are more of them than a legend has, or than fill areas."""
    fringe = len(found.counts) - len(found.levels)
    return len(found.lossless) < len(found.counts) or len(found.counts) > MAX_COLOURS or fringe > len(found.levels)


def _colour_codes(found: _Found) -> list[Value]:
    """The colours that fill areas, with those that compression made of one colour counted once."""
    codes: list[Value] = []
    for value in sorted(found.levels, key=lambda value: -found.solid[value]):
        if not codes or _distance(value, codes) > NOISE:
            codes.append(value)
    if not 1 < len(codes) <= MAX_COLOURS:
        found.stop(
            found.values[-1], f"{len(found.counts):,} colours and no clear classes; check that it is a label image"
        )
    return [value for value in found.values if value in codes]


def _distance(value: Value, others: Sequence[Value]) -> float:
    return float(np.abs(as_colours(others) - as_colours([value])).max(axis=1).min())


def _grey_ids(found: _Found, greys: list[float], named: int) -> dict[Value, int]:
    marks = [grey for grey in greys if grey != 0]
    top = marks[-1] if marks else 1
    ids = [grey for grey in marks if grey == int(grey) and 0 < grey <= max(MAX_ID, named - 1)]
    if ids and ids == marks and found.lossless.isdisjoint(marks):
        found.stop(top, f"JPEG has blurred the values {spell(greys)}; save labels as PNG, or pass --mask-threshold")
    if len(marks) == 1 and not ids and top > 0:
        return {0: 0, top: 1}
    if len(marks) > 1 and 0 not in greys and ids == marks and not named:
        found.stop(top, f"the labels hold {spell(greys)} and no 0; pass --background {greys[0]:g} or --background 0")
    if ids == marks:
        return {0: 0, **{grey: int(grey) for grey in ids or [1]}} if marks else {0: 0}
    if top in (255, 65535) and ids == marks[:-1] and len(ids) > 1:
        return {0: 0, **{grey: int(grey) for grey in ids}, top: IGNORE}
    odd = marks[0] if marks[0] < 0 else top if len(ids) == len(marks) - 1 else marks[-2]
    found.stop(
        odd,
        f"the labels hold {spell(greys)}, which can mean several things; pass --ignore-value {odd:g} if that marks "
        f"unlabelled pixels, --foreground {spell(marks)} if all are one class, --class-values if each is its own, "
        "or --mask-threshold if they are shades",
    )


def _ids_after_background(found: _Found, codes: list[Value], background: list[Value], noisy: bool) -> dict[Value, int]:
    """Number the codes in their order, after the one for background."""
    slack = NOISE if noisy else 0
    others = [code for code in codes if _distance(code, background or [0]) > slack]
    if not background:
        white = [code for code in others if _distance(code, [255]) <= slack]
        if len(others) == len(codes) > 1 or (white and len(others) > 1):
            commonest = max(codes, key=found.counts.__getitem__)
            found.stop(
                found.values[-1],
                f"colour codes {spell(codes)}, and white or another may be the background; name it, as in "
                f"--background '{'white' if commonest == 255 else spell([commonest])}', or list --class-values",
            )
    elif background == [0] and not any(map(_is_colour, codes)):
        return _grey_ids(found, [code for code in codes if not isinstance(code, tuple)], 1)
    elif len(others) == len(codes) > 1:
        found.stop(
            codes[0], f"the labels hold {spell(codes)}, but not --background {spell(background)}; give one of them"
        )
    if len(others) >= IGNORE:
        found.stop(others[-1], f"{len(others)} classes are too many; pass --foreground or --mask-threshold")
    return {(background or [0])[0]: 0} | {code: number for number, code in enumerate(others, 1)}

"""Two dates as one source of pixels: on one grid (`dates`), aligned (`shift`) and on one scale (`radiometry`)."""

from changedet.pair.source import Pair, open_pair, read_pair

__all__ = ["Pair", "open_pair", "read_pair"]

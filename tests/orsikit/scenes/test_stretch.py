import numpy as np

from orsikit.scene.stretch import Stretch


def test_saturation_flags_do_not_change_how_11_bits_are_read():
    rendering = np.random.default_rng(0).integers(40, 200, (10_000, 3), np.uint8)
    values = rendering.astype(np.uint16) * 8
    values[:50], rendering[:50] = 65535, 255
    assert np.array_equal(Stretch.fit(values)(values), rendering)

from pathlib import Path

import pytest

from orsikit.errors import OrsiError, explain


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("https://host/zones.gpkg?sig=abc/d&se=1", "https://host/zones.gpkg"),
        ("https://me:pass/word@host/a.tif", "https://host/a.tif"),
        (Path("https://token@host/a.tif?key=1").as_posix(), "https:/host/a.tif"),
        ("http://host:8000/tile@2x.tif", "http://host:8000/tile@2x.tif"),
        ("maps/what?.tif", "maps/what?.tif"),
    ],
)
def test_an_error_shows_an_address_without_its_secrets(address, shown):
    for kind in (OrsiError, OSError):
        assert explain(kind(f"{address}: no such file")) == f"{shown}: no such file"


def test_a_missing_file_is_named_with_a_remedy(tmp_path):
    with pytest.raises(OSError) as caught:
        (tmp_path / "ids.json").read_bytes()
    assert explain(caught.value) == f"{tmp_path / 'ids.json'}: no such file; check the path"

import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep compiled models, the sample and Ultralytics' settings out of the user's folders."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ORSIKIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("YOLO_CONFIG_DIR", str(tmp_path_factory.mktemp("ultralytics")))
        yield


@pytest.fixture(scope="session")
def real_data():
    if "ORSIKIT_DATA" not in os.environ:
        pytest.skip("ORSIKIT_DATA is not set")
    return Path(os.environ["ORSIKIT_DATA"])

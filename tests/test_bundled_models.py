"""Each bundled saliency and change model keeps its accuracy on a little real data."""

import pytest
import torch

from changedet.job import ChangeJob
from orsikit.dataset import open_dataset
from orsikit.nn.inference import Inference
from orsikit.training.store import Decoder
from orsikit.training.validation import validate
from orsikit.training.world import World
from sod.job import SaliencyJob

FLOORS = {  # data, samples, score
    "buildings": ("levir-cd", 2, 0.88),
    "cropland": ("dsifn", 1, 0.3),  # farmland and towns from another source
    "cropland-large": ("dsifn", 1, 0.3),
    "eglanet": ("eorssd", 20, 0.89),
    "eglanet-lite": ("eorssd", 20, 0.92),
    "large": ("eorssd", 20, 0.92),
}
BUNDLED = [(job, name) for job in (SaliencyJob(), ChangeJob()) for name in job.zoo.bundled]


@pytest.mark.parametrize(("job", "name"), BUNDLED, ids=[name for _, name in BUNDLED])
def test_a_bundled_model_reaches_its_floor_on_validation_data(job, name, real_data, tmp_path):
    folder, count, floor = FLOORS[name]
    if not (real_data / folder).is_dir():
        pytest.skip(f"no {folder} in ORSIKIT_DATA")
    dataset, model = open_dataset(real_data / folder, job.zoo.task, val_share=0.1), Inference(*job.zoo.load(name))
    samples = Decoder(job, dataset, dataset.reading(), model.info.size).decode(
        dataset.val[:count], tmp_path, training=False
    )
    assert validate(model, samples, job, World(torch.device("cpu"))).scores[job.monitor] > floor
    assert job.zoo.find(name).stat().st_size <= 10e6

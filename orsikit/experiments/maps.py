"""Training runs as rows of an experiment: one recipe, one data set, and a test score for each."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from orsikit.config import find_yaml, package_data, read_yaml
from orsikit.errors import OrsiError, raise_all
from orsikit.experiments.folder import claim_experiment
from orsikit.experiments.speed import frames_per_second, speed_note
from orsikit.experiments.table import ExperimentRow, Table, protocol_notes, run_experiment
from orsikit.files import content_fingerprint
from orsikit.masks import MaskOptions
from orsikit.nn.inference import Inference
from orsikit.nn.losses import anchored_loss, loss_terms
from orsikit.nn.size import measure
from orsikit.nn.timm_backbone import DINOV2, published_name
from orsikit.runtime.devices import pick_device
from orsikit.runtime.zoo import BACKBONE_KEYS
from orsikit.scene.decoding import keeping_decoded
from orsikit.training import session
from orsikit.training.cache import open_data
from orsikit.training.flags import Budget, Training
from orsikit.training.job import TrainingJob
from orsikit.training.recipe import Recipe
from orsikit.training.run_folder import RunFolder
from orsikit.training.settings import data_reference
from orsikit.training.validation import validate
from orsikit.training.world import join
from orsikit.weights.model_info import ModelInfo
from orsikit.weights.plugins import anchored, is_plugin, plugin_file

TEST_SHARE = 0.2  # drawn only where the data set has no labelled test split


class MapExperiment:
    """An experiment in the making.

    `config` is its own recipe, `paper_data` the title of the paper's data set, and `inputs` any further files that
    its results depend on.
    """

    def __init__(
        self,
        job: TrainingJob,
        config: str,
        paper_data: str,
        data: Path | str,
        out: Path,
        budget: Budget,
        masks: MaskOptions,
        **inputs: Path | str | None,
    ) -> None:
        self.job, self.out, self.budget = job, out, budget
        self.device = pick_device(budget.device)
        recipes = package_data("cfg") / job.zoo.task
        own, base = (read_yaml(find_yaml(name, recipes), Recipe) for name in (config, budget.config or config))
        keys = ("epochs", "batch", "size", "validations")
        cuts = {key: value for key in keys if (value := getattr(budget, key)) is not None}
        self.recipe = replace(base, **cuts, minutes=None, data=data_reference(data), masks=masks, test_share=TEST_SHARE)
        self.recipe = replace(self.recipe, loss=base.loss and anchored_loss(base.loss))
        raise_all(
            self.recipe.out_of_range()
            + job.check(self.recipe)
            + ([] if self.recipe.epochs else ["rows need equal epochs; give --epochs"])
        )
        settings = asdict(self.recipe) | {name: path and Path(path).resolve() for name, path in inputs.items()}
        with keeping_decoded(), open_data(job, self.recipe) as source:
            self.dataset = source.dataset
            if not self.dataset.test:
                raise OrsiError(f"{self.dataset.root} is too small to hold a test split out; add images")
            splits = {"train": self.dataset.train, "val": self.dataset.val, "test": self.dataset.test}
            samples = [sample for split in splits.values() for sample in split]
            files = [file for sample in samples for file in (*sample.images, *sample.labels)]
            claim_experiment(out, settings, files, asdict(Recipe(base.model)))
            *_, test = [source.decode(split, name, training=name == "train") for name, split in splits.items()]
        self.bands = test[0].shape[0] // len(samples[0].images)
        self.protocol = [
            f"{self.dataset.title}: {', '.join(str(len(split)) for split in splits.values())} training, validation "
            f"and test samples; {self.recipe.epochs:g} epochs at {self.recipe.size} px, batch {self.recipe.batch}.",
            f"Test scores of the checkpoint with the best validation {job.monitor}. GFLOPs are at that size.",
            speed_note(self.device, self.recipe.size),
        ]
        differences = [
            f"{key} is {value:g}, not {getattr(own, key):g}"
            for key, value in cuts.items()
            if value != getattr(own, key)
        ]
        differences += [f"the recipe is {budget.config}, not {config}"] if base != own else []
        differences += [f"the paper's data set is {paper_data}"] if paper_data not in self.dataset.title else []
        self.protocol += protocol_notes(differences)

    def row(self, name: str, published: Mapping[str, float] | None = None, **changes: Any) -> ExperimentRow:
        """Describe a row. Whatever it trains on, it is tested on the experiment's data.

        Args:
            name: Its label.
            published: The paper's figures for it, by column.
            changes: Recipe keys in which it differs from the experiment.

        Returns:
            The row, not yet trained.
        """
        recipe = replace(self.recipe, **changes)
        recipe = self._with_backbone(replace(recipe, model=anchored(recipe.model)))
        info = ModelInfo(self.job.zoo.task, recipe.model, self.dataset.classes, recipe.size, self.bands)
        info = replace(info, **{key: getattr(recipe, key) for key in BACKBONE_KEYS})
        parts = [recipe.model, *(term for _, term in loss_terms(recipe.loss or self.job.default_loss))]
        code = [plugin_file(part) for part in parts if is_plugin(part)]
        return ExperimentRow(
            name,
            lambda folder, seed: self._run(replace(recipe, seed=seed), folder),
            measure(self.job.zoo.build(info), info.in_channels, info.size),
            published or {},
            lambda: frames_per_second(self.job.zoo.build(info), info.in_channels, info.size, self.device),
            content_fingerprint(code) if code else "",
        )

    def _with_backbone(self, recipe: Recipe) -> Recipe:
        """The experiment's backbone goes to each network that takes one. A built-in one must name its backbone."""
        zoo = self.job.zoo
        takes_one = "backbone" in inspect.signature(zoo.constructor(recipe.model)).parameters
        if recipe.backbone and (takes_one or recipe.model == anchored(self.recipe.model)):
            return replace(recipe, backbone=published_name(recipe.backbone))
        needs_one = recipe.model in zoo.on_backbone
        return replace(recipe, backbone=DINOV2 if needs_one else None, freeze_backbone=needs_one, adapters=0)

    def run(
        self,
        title: str,
        rows: Sequence[ExperimentRow],
        *notes: str,
        comparators: Mapping[str, Mapping[str, float]] | None = None,
    ) -> Table:
        """Train and score the rows that the budget chooses.

        Args:
            title: The table's heading.
            rows: The experiment's own.
            notes: Lines to go under the table.
            comparators: The paper's figures for other methods, by name and column.

        Returns:
            The table.
        """
        budget, own = self.budget, {row.name: row for row in rows}
        names, known = budget.chosen(own), dict.fromkeys([*own, *self.job.zoo.networks])
        raise_all(
            f"{name} is no row or network; choose from {', '.join(known)}, or give FILE.py:NAME"
            for name in names
            if not (name in known or is_plugin(name))
        )
        chosen = [own.get(name) or self.row(name, model=name) for name in names]
        published = comparators if budget.published else None
        return run_experiment(self.out, title, chosen, budget.seeds, [*self.protocol, *notes], published)

    def _run(self, recipe: Recipe, path: Path) -> dict[str, float]:
        if recipe.data != self.recipe.data:
            with open_data(self.job, recipe) as source:
                trained_on = {sample.name for sample in source.dataset.train}
            if trained_on != {sample.name for sample in self.dataset.train}:
                raise OrsiError(f"{recipe.data} splits otherwise than {self.recipe.data}; give data with split folders")
        folder = RunFolder(path)
        with folder.claimed(resume=True):
            folder.write_recipe(recipe)
        options = Training(device=self.budget.device, workers=self.budget.workers, resume=True)
        session.train(self.job, None, path, options, MaskOptions())
        with join(self.budget.device) as world, open_data(self.job, self.recipe) as source:
            model = Inference(*self.job.zoo.load(folder.best, recipe.model)).to(world.device)
            samples = source.decode(source.dataset.test, "test", training=False)
            return validate(model, samples, self.job, world).scores

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from orsikit.errors import OrsiError
from orsikit.experiments.folder import claim_experiment
from orsikit.experiments.table import ExperimentRow, run_experiment
from orsikit.training import Budget


def test_an_experiment_continues_only_on_the_same_images(tmp_path):
    (image := tmp_path / "a.png").write_bytes(b"one")
    for _ in range(2):
        claim_experiment(tmp_path / "out", {"epochs": 1}, [image])
        image.write_bytes(b"one")
    image.write_bytes(b"two")
    with pytest.raises(OrsiError, match="images and labels"):
        claim_experiment(tmp_path / "out", {"epochs": 1}, [image])


def test_a_row_has_one_run_and_an_edited_table_is_kept(tmp_path):
    def run(folder, seed):
        with pytest.raises(OrsiError, match="in use by another run"):
            run_experiment(tmp_path, "One", [ExperimentRow("a", run)], [0], [])
        return {"f1": 0.5}

    claim_experiment(tmp_path, {})
    for _ in range(2):
        assert run_experiment(tmp_path, "One", [ExperimentRow("a", run)], [0], []).rows[0]["f1"] == 0.5
    (tmp_path / "table.md").write_bytes(b"with my notes")
    with pytest.raises(OrsiError, match=r"table\.md has changed"):
        run_experiment(tmp_path, "One", [ExperimentRow("a", run)], [0], [])


def test_rows_run_side_by_side_and_are_gathered_with_speeds_measured_together(tmp_path):
    both_running, ticks = threading.Barrier(2, timeout=60), itertools.count(1)

    def row(name, f1):
        return ExperimentRow(name, lambda *_: {"f1": f1 + 0 * both_running.wait()}, speed=lambda: next(ticks))

    def run(*rows):
        claim_experiment(tmp_path / "out", {})
        return run_experiment(tmp_path / "out", "Two", rows, [0], []).rows

    with ThreadPoolExecutor(2) as pool:
        assert [len(rows) for rows in pool.map(run, [row("a", 0.25), row("b", 0.5)])] == [1, 1]
    for _ in range(2):
        gathered = run(row("a", None), row("b", None))
        assert [(line["f1"], line["FPS"]) for line in gathered] == [(0.25, 3), (0.5, 4)]


def test_published_rows_are_marked_and_latex_keeps_text_as_text(tmp_path):
    row = ExperimentRow(r"[my_net] 5% & \input{x}", lambda _, seed: {"f1": seed / 2})
    ours, theirs = run_experiment(tmp_path, "#1", [row], [0, 1], ["a $ b --c"], {"Other": {"f1": 0.9}}).rows
    assert (ours["f1"], theirs) == (0.25, {"row": "Other (published)", "published f1": 0.9})
    latex = (tmp_path / "table.tex").read_text(encoding="utf-8").splitlines()
    assert r"{[}my\_net{]} 5\% \& \textbackslash{}input\{x\} & 0.2500 $\pm$ 0.3536 \\" in latex
    assert r"Other (published) & 0.9 \\" in latex
    assert latex[2].startswith(r"\caption{\#1. Mean and standard deviation over seeds 0, 1. a \$ b -{}-c Rows marked")


def test_rows_are_chosen_by_name():
    own = ["EGLANet", "yolov7.yaml"]
    assert Budget(models=("a",)).chosen(own) == [*own, "a"]
    assert Budget(rows=("b", "yolov7", "eglanet"), models=("a", "b")).chosen(own, ".yaml") == ["b", *own[::-1], "a"]


def test_a_setting_that_the_record_lacks_had_its_default(tmp_path):
    defaults = {"loss": None, "masks": {"background": None, "classes": ()}}
    claim_experiment(tmp_path, {"masks": {"background": None}})
    claim_experiment(tmp_path, defaults, defaults=defaults)
    with pytest.raises(OrsiError, match=r"other settings \(loss None\)"):
        claim_experiment(tmp_path, defaults | {"loss": "focal"}, defaults=defaults)

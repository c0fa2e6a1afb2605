"""The README's commands run, the manual's links lead somewhere, and a wheel holds all that they need."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from orsikit.sample import sample_folder

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)
    return [line for block in blocks for line in block.splitlines()]


# What makes a command brief enough for the suite, and a file that it must leave.
RUNS = {
    "examples/tour.py": ("", "tour/change.html"),
    "yolo_ext.predict": ("", "boxes.png"),
    "sod.predict": ("", "salient.tif"),
    "changedet.predict": ("", "change.html"),
    "yolo train": ("epochs=1 imgsz=64 fraction=0.2 plots=False save_dir=det", "det/weights/best.pt"),
    "sod.train": ("--epochs 1", "runs/sod/train/best.safetensors"),
    "changedet.fill_labels": ("--splits val --no-propose", "runs/changedet/filled/review.html"),
}


@pytest.mark.parametrize("line", [line for line in commands("README.md") if "pytest" not in line])
def test_a_readme_command_runs(line, tmp_path):
    ((flags, result),) = (run for name, run in RUNS.items() if name in line)
    for name, date in (("scene", "after"), ("after", "after"), ("before", "before")):
        shutil.copy(sample_folder() / f"scene-{date}.tif", tmp_path / f"{name}.tif")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    program, *words = f"{line.rpartition('&&')[2]} {flags}".split()  # without the install, which is done
    program = shutil.which("yolo", path=os.fspath(Path(sys.executable).parent)) if program == "yolo" else sys.executable
    done = subprocess.run([program, *words], cwd=tmp_path, capture_output=True, encoding="utf-8", errors="replace")
    assert done.returncode == 0, done.stderr
    assert list(tmp_path.glob(result))


def test_ci_and_the_chinese_readme_show_the_same_commands():
    assert set(commands("README.zh.md")) < set(commands("README.md"))
    assert commands("README.md")[1] in (ROOT / ".ci" / "run").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_a_wheel_holds_the_hook_recipes_descriptions_and_weights(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        sizes = {entry.filename: entry.file_size for entry in wheel.infolist()}
    assert {name.partition("/")[0] for name in sizes if ".dist-info" not in name} == {
        "orsikit", "yolo_ext", "sod", "changedet", "orsikit_yolo_ext.pth",
    }  # fmt: skip
    data = ("cfg/models/esf-mnet.yaml", "cfg/sod/eglanet.yaml", "datasets/jilin-1.yaml", "py.typed")
    assert {f"orsikit/{name}" for name in data} < set(sizes)
    weights = [size for name, size in sizes.items() if "/bundled/" in name and not name.endswith(".precision")]
    assert len(weights) == 8
    assert max(weights) <= 10e6

import shutil

import pytest
import torch
from torch import nn
from ultralytics import YOLO
from ultralytics.cfg import entrypoint
from ultralytics.nn import tasks

from orsikit.errors import OrsiError

# Makes the process believe that it is online, and records what it then tries instead of letting it happen.
WATCH = """
import sys
tried = []
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "urllib.Request") or (
        event == "subprocess.Popen" and "install" in str(arguments[1])
    ):
        tried.append((event, arguments))
        raise PermissionError(event)
sys.addaudithook(watch)
from ultralytics import YOLO
from ultralytics.cfg import entrypoint
from ultralytics.utils import ARGV, checks, events
checks.ONLINE = events.events.enabled = True
events._post = lambda *arguments: tried.append("analytics")
def yolo(*arguments):
    ARGV[1:] = arguments
    entrypoint()
"""


def test_other_processes_import_nothing_of_ours(fresh):
    code = "import sys, json; print([m for m in sys.modules if m.startswith(('yolo_ext', 'orsikit', 'torch'))])"
    assert fresh(code).stdout == "[]\n"


def test_every_mode_works_in_a_fresh_process_and_reaches_for_nothing(fresh, tiny, squares, tmp_path):
    shutil.copytree(squares.parent, tmp_path / "data")
    shutil.copy(tiny, tmp_path)
    (tmp_path / "config").mkdir()
    code = """
from pathlib import Path
from PIL import Image
from ultralytics.utils import SETTINGS
settings = SETTINGS.file.read_bytes()
photo = Path("data/images/train/0.jpg")
Image.open(photo.with_suffix(".png")).save(photo)
photo.with_suffix(".png").unlink()
photo.write_bytes(original := photo.read_bytes() + b"trailer")

yolo("train", "model=tiny.yaml", "data=data/data.yaml", "imgsz=50", "epochs=1", "save_dir=run")
yolo("val", "model=run/weights/best.pt", "imgsz=80", "plots=False")
yolo("export", "model=run/weights/best.pt", "format=onnx", "imgsz=80")
yolo("predict", "model=run/weights/best.onnx", f"source={photo}", "save=True", "conf=0", "max_det=1")
list(YOLO("run/weights/best.pt").predict(photo, imgsz=48, stream=True))
assert not tried and not events.events.events, (tried, events.events.events)
assert SETTINGS.file.read_bytes() == settings and photo.read_bytes() == original

YOLO("yolo11n.yaml").predict(photo, imgsz=32)
assert checks.AUTOINSTALL and events.events.t > 0, "a stock model behaves as it does without us"
"""
    result = fresh(WATCH + code, YOLO_CONFIG_DIR=str(tmp_path / "config"))
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "run" / "results.png").is_file()


def test_safe_load_opens_our_blocks_and_runs_no_users_file(fresh, trained, examples, tmp_path):
    YOLO(examples / "own_block.yaml").save(tmp_path / "own.pt")
    code = f"""
from ultralytics import YOLO
print("names", YOLO({str(trained / "weights" / "best.pt")!r}).names[0], YOLO("esf-mnet-n.yaml").task)
YOLO("own.pt")
"""
    result = fresh(code, ULTRALYTICS_SAFE_LOAD="1")
    assert "names red detect" in result.stdout
    assert "own.pt references types outside" in result.stderr


def test_without_orsikit_a_checkpoint_gives_an_error_and_no_install(fresh, trained, examples, tmp_path):
    YOLO(examples / "own_block.yaml").save(tmp_path / "own.pt")
    for file in (tmp_path / "own.pt", trained / "weights" / "best.pt"):
        needed = torch.serialization.get_unsafe_globals_in_checkpoint(file)
        assert {name.split(".")[0] for name in needed} <= {"ultralytics", "torch", "builtins", "collections"}
    unhook = "import sys; sys.meta_path[:] = [f for f in sys.meta_path if type(f).__name__ != 'OrsikitFinder']"
    result = fresh(f"{unhook}\n{WATCH}\ntry: YOLO({str(file)!r})\nfinally: print(tried)")
    assert "requires missing Ultralytics module 'ultralytics.nn.modules.orsikit'" in result.stderr
    assert result.stdout.endswith("[]\n")


def test_stock_models_are_built_as_without_us_even_after_a_failure(tiny, tmp_path):
    def stock(parse):
        torch.manual_seed(0)
        return parse(tasks.yaml_model_load("yolo11n.yaml"), 3, False)[0]

    before = stock(tasks.parse_model.__wrapped__)
    broken = tmp_path / "broken.yaml"
    broken.write_text(tiny.read_text(encoding="utf-8").replace("Concat", "Missing"), encoding="utf-8")
    YOLO(tiny)
    with pytest.raises(OrsiError, match="no block is named Missing"):
        YOLO(broken)
    assert isinstance(tasks.Conv.default_act, nn.SiLU) and not tasks.Detect.legacy
    after = stock(tasks.parse_model)
    assert str(after) == str(before)
    torch.testing.assert_close(after.state_dict(), before.state_dict(), atol=0, rtol=0)
    assert YOLO("yolo11n.yaml").model.stride.tolist() == [8, 16, 32]


def test_a_stock_model_may_have_a_key_named_base(tmp_path):
    text = "nc: 2\nbase: &width 16\nbackbone: [[-1, 1, Conv, [*width, 3, 2]]]\nhead: [[[0], 1, Detect, [nc]]]"
    (file := tmp_path / "stock.yaml").write_text(text, encoding="utf-8")
    assert tasks.yaml_model_load(file) == tasks.yaml_model_load.__wrapped__(file)


@pytest.mark.parametrize("words", ["train data=absent/data.yaml", "val data=absent/data.yaml", "predict source=absent"])
def test_the_command_names_a_missing_file_in_one_line_for_our_models(words, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=r"^error: .*absent.* does not exist$"):
        entrypoint(f"yolo {words} model={tiny}")


def test_and_leaves_that_error_of_a_stock_model_as_it_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FileNotFoundError):
        entrypoint("yolo predict source=absent model=yolo11n.yaml")


def test_repeats_widths_and_stock_blocks_mix(tiny, tmp_path):
    rows = "{2: [-1, 2, C2f, [64]], 4: [-1, 4, RFE, [32]], 9: [-1, 6, VoVGSCSP, [32]]}"
    file = tmp_path / "mixed.yaml"
    file.write_text(f"base: {tiny}\ndepth_multiple: 0.5\nwidth_multiple: 0.5\nrows: {rows}", encoding="utf-8")
    layers = YOLO(file).model.model
    assert layers[3].pooled.conv.in_channels == 32
    assert [block.merge.conv.out_channels for block in layers[4]] == [16, 16]
    assert len(layers[9].main) == 1 + 3
    assert sum(layer.np for layer in layers) == sum(parameter.numel() for parameter in layers.parameters())


def test_a_users_file_wins_over_our_bare_name_and_can_build_on_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "esf-mnet-n.yaml").write_text("base: esf-mnet-n.yaml\nnc: 7", encoding="utf-8")
    description = tasks.yaml_model_load("esf-mnet-n.yaml")
    assert (description["nc"], description["width_multiple"]) == (7, 0.25)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("base: esf-net.yaml", "its base esf-net.yaml is not beside it"),
        ("base: other.yaml", "leads back to itself"),
        ("base: esf-mnet-n.yaml\nswap: {EAC: ELAN}", "names EAC, which no layer uses"),
        ("base: esf-mnet-n", "its base esf-mnet-n is not beside it"),
        ("base: broken.yaml", "broken.yaml: not valid YAML"),
        ("base: empty.yaml", "empty.yaml is no model"),
        ("base: esf-mnet-n.yaml\nswap: [EACM]", "write 'swap' as"),
        ("base: esf-mnet-n.yaml\nswap: {EACM: ELNA}\nrows:", "no block is named ELNA"),
        ("base: esf-mnet-n.yaml\nrows: {19: [6, 1, ELAN]}", r"layer 19 is \[6, 1, 'ELAN'\]; write it as"),
        ("base: esf-mnet-n.yaml\nrows: {39: [-1, 1, RFE, [8]]}", "the last is 38"),
        ("base: esf-mnet-n.yaml\nrows: {13: [-1, 1, CARAFE, []]}", "its width first"),
        ("base: esf-mnet-n.yaml\nrows: {13: [-1, 1, 'absent.py:Block', [8]]}", "absent.py: this file holds a block"),
    ],
)
def test_mistakes_in_a_model_file_are_named(tmp_path, text, message):
    (tmp_path / "other.yaml").write_text("base: model.yaml", encoding="utf-8")
    (tmp_path / "broken.yaml").write_text("head: [", encoding="utf-8")
    (tmp_path / "empty.yaml").touch()
    (tmp_path / "model.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(OrsiError, match=message):
        YOLO(tmp_path / "model.yaml")

from functools import partial

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.overrides import TorchFunctionMode

from orsikit.errors import OrsiError
from orsikit.nn.depthwise import NativeDepthwise
from orsikit.runtime.devices import has_sound_float16, memory_format, pick_device


@pytest.fixture
def cards(monkeypatch):
    def install(*capabilities, built=("sm_75", "sm_80", "sm_90a"), name="NVIDIA GeForce GTX 1080"):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: capabilities[index])
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: name)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: list(built))
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)

    return install


@pytest.mark.parametrize(
    ("capabilities", "built", "expected"),
    [
        ([(8, 9)], ["sm_75", "sm_80"], "cuda"),
        ([(6, 1)], ["sm_75", "compute_75"], "cpu"),
        ([(7, 0)], ["sm_75"], "cpu"),
        ([(12, 0)], ["sm_80", "sm_90"], "cpu"),
        ([(12, 0)], ["sm_90", "compute_90"], "cuda"),
        ([(12, 0)], ["compute_90a"], "cpu"),
        ([(9, 0)], ["sm_90a"], "cuda"),
        ([(6, 1), (8, 6)], ["sm_80"], "cuda:1"),
        ([(9, 4)], ["gfx942"], "cuda"),
    ],
)
def test_auto_takes_only_a_card_that_the_wheel_has_kernels_for(cards, capabilities, built, expected):
    cards(*capabilities, built=built)
    assert str(pick_device()) == expected


def test_a_card_without_kernels_is_refused_by_name(cards):
    cards((6, 1))
    with pytest.raises(OrsiError, match="no kernels for the NVIDIA GeForce GTX 1080"):
        pick_device("0")


@pytest.mark.parametrize(
    ("name", "sound"),
    [
        ("NVIDIA GeForce GTX 1660 Ti", False),
        ("NVIDIA GeForce GTX 1650", False),
        ("Quadro T2000 with Max-Q Design", False),
        ("NVIDIA T400 4GB", False),
        ("Tesla K40m", False),
        ("Tesla T4", True),
        ("NVIDIA RTX A2000", True),
        ("Quadro RTX 6000", True),
    ],
)
def test_float16_is_kept_from_the_cards_where_it_is_faulty(cards, name, sound):
    cards((7, 5), name=name)
    assert has_sound_float16(torch.device("cuda")) == sound


def test_channels_last_is_kept_from_mps_and_from_cuda_on_windows(monkeypatch):
    def chosen(platform):
        with monkeypatch.context() as patch:
            patch.setattr("sys.platform", platform)
            return [k for k in ("cpu", "cuda", "mps") if memory_format(torch.device(k)) == torch.channels_last]

    assert (chosen("linux"), chosen("win32")) == (["cpu", "cuda"], ["cpu"])


def test_only_depthwise_convolutions_leave_cudnn(request):
    conv = torch.backends.cudnn.conv
    request.addfinalizer(partial(setattr, conv, "fp32_precision", conv.fp32_precision))  # monkeypatch cannot undo it
    conv.fp32_precision = "ieee"  # as a user's program may
    with_cudnn = []

    class Watching(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            with_cudnn.extend([torch.backends.cudnn.enabled] if func is torch.conv2d else [])
            return func(*args, **kwargs or {})

    with FakeTensorMode(), Watching(), NativeDepthwise():  # fake tensors need no GPU
        for groups in (1, 4, 2):
            features, weight = (torch.empty(4, channels, 3, 3, device="cuda") for channels in (4, 4 // groups))
            torch.conv2d(features, weight, groups=groups)
    assert with_cudnn == [True, False, True]

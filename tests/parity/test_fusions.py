"""Real architectures run as fused steps. A kernel that always declined would pass every test of values."""

import pytest
import torch
import torchaudio
from harness import assert_fused, check
from torch import nn
from torchvision import models


def image(channels, side=16):
    return torch.randn(2, channels, side, side)


def mobile_block():
    config = models.efficientnet.MBConvConfig(4, 3, 1, 16, 16, 1)
    return models.efficientnet.MBConv(config, 0.0, nn.BatchNorm2d)


def encoder_layer():
    return nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True)


class Recurrent(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, x):
        return self.network(x)[0]


def log_mel():
    return nn.Sequential(
        torchaudio.transforms.MelSpectrogram(n_mels=20), torchaudio.transforms.AmplitudeToDB(top_db=80.0)
    )


CASES = {
    "residual block": (
        lambda: models.resnet.BasicBlock(16, 16),
        image(16),
        ["packed_convolution[16, 16, 3, 3]+residual+relu"],
    ),
    "inverted residual": (lambda: models.mobilenetv2.InvertedResidual(8, 8, 1, 4), image(8), ["bottleneck"]),
    "squeeze and excitation": (mobile_block, image(16), ["bottleneck", "gated"]),
    "fire": (lambda: models.squeezenet.Fire(8, 4, 8, 8), image(8), ["concat_channels"]),
    "convolution and mish": (
        lambda: nn.Sequential(nn.Conv2d(4, 8, 3), nn.Mish()),
        image(4),
        ["packed_convolution[8, 4, 3, 3]+map"],
    ),
    "transformer": (encoder_layer, torch.randn(2, 5, 16), ["packed_linear[32, 16]+gelu", "constant_layer_norm"]),
    "LSTM": (lambda: Recurrent(nn.LSTM(4, 8, 2, bidirectional=True)), torch.randn(5, 2, 4), ["packed_rnn"]),
    "log-mel": (log_mel, torch.randn(1, 4000), ["spectrogram[power, bands, map, peaks]"]),
}


@pytest.mark.parametrize("trace", [True, False], ids=["traced", "scripted"])
@pytest.mark.parametrize("name", CASES)
def test_no_step_is_replayed(name, trace):
    make, x, steps = CASES[name]
    assert_fused(check(make(), x, trace=trace, tol=1e-4), (x,), *steps)


@pytest.mark.parametrize("dtype, tol", [(torch.float16, 2e-2), (torch.bfloat16, 1e-1)])
@pytest.mark.parametrize("name", ["residual block", "squeeze and excitation", "fire", "LSTM"])
def test_half_precision_models_fuse_too(name, dtype, tol):
    make, x, steps = CASES[name]
    assert_fused(check(make().to(dtype), x.to(dtype), trace=True, tol=tol), (x.to(dtype),), *steps)


def test_half_precision_weights_of_a_linear_layer():
    x = torch.randn(9, 300).half()
    assert_fused(check(nn.Linear(300, 37).half(), x, x[:1], tol=2e-3), (x,), "packed_linear")


def test_a_scripted_cell():
    x = torch.randn(2, 4)
    assert_fused(check(nn.GRUCell(4, 8), x), (x,), "packed_rnn_cell")


def test_a_replay_is_noticed():
    model = check(nn.BatchNorm2d(4), image(4), trace=True)
    assert_fused(model, (image(4).contiguous(memory_format=torch.channels_last),), "scale_channels")
    with pytest.raises(AssertionError, match="replayed"):
        assert_fused(model, (image(4),))

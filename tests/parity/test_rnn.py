"""Recurrent networks, their cells, and packed sequences."""

from functools import partial

import pytest
import torch
from harness import Call, assert_fused, check, check_expression
from torch import nn
from torch.nn.utils import rnn

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")

RELU = {"nonlinearity": "relu"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell, nn.RNNCell, partial(nn.RNNCell, bias=False, **RELU)])
def test_cells(kind, dtype):
    x, hidden, memory = torch.randn(3, 7, 21, dtype=dtype)
    x = x[:, :5]

    def call(x, rows, width=21, **options):
        state = hidden[rows, :width], memory[rows, :width]
        return Call((x, state if kind is nn.LSTMCell else state[0]), **options)

    refused = [
        call(x, slice(3), raises=True),
        call(x, slice(7), 20, raises=True),
        call(x[:, :4], slice(7), raises=True),
    ]
    check(kind(5, 21).to(dtype), x, call(x, slice(7)), call(x[0], 0), x[:0], *refused)


class Network(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.layers = layers

    def forward(self, x, lengths):
        packed = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        packed, state = self.layers(packed)
        padded = rnn.pad_packed_sequence(packed, batch_first=True, padding_value=0.5, total_length=x.size(1))
        return padded, state, self.layers(x, state)


@pytest.mark.parametrize(
    ("kind", "options", "dtype", "tol"),
    [
        (nn.LSTM, {"bidirectional": True}, torch.float32, 1e-5),
        (nn.LSTM, {"bidirectional": True, "proj_size": 4}, torch.float32, 1e-5),
        (nn.LSTM, {"bias": False, "proj_size": 4}, torch.float64, 1e-12),
        (nn.GRU, {"bidirectional": True, "dropout": 0.5}, torch.float32, 1e-5),
        (nn.GRU, {}, torch.float16, 1e-2),
        (nn.RNN, {"bias": False}, torch.float32, 1e-5),
        (nn.RNN, {"bidirectional": True, **RELU}, torch.float32, 1e-5),
    ],
)
def test_networks_on_packed_and_even_sequences(kind, options, dtype, tol):
    model = Network(kind(5, 19, num_layers=2, batch_first=True, **options)).to(dtype)
    x, lengths = torch.randn(4, 9, 5).to(dtype), torch.tensor([3, 8, 1, 3])
    refused = [
        Call(arguments, raises=True) for arguments in [(x, lengths - 1), (x, lengths[:3]), (x[..., :4], lengths)]
    ]
    model = check(model, (x, lengths), (x[2:3, :1], lengths[2:3]), *refused, tol=tol)
    is_packed = "packed_rnn" in model._plan((x.numpy(), lengths.numpy()))
    assert is_packed == (dtype != torch.float64 and "proj_size" not in options)
    assert_fused(model, (x, lengths))


@pytest.mark.parametrize(("batch_first", "side"), [(True, "left"), (False, "right")])
def test_pad_sequence(batch_first, side):
    sequences = [torch.randint(9, (length, 2)) for length in (3, 0, 5)]
    call = "torch._C._nn.pad_sequence(sequences, batch_first, -1.0, side)"
    check_expression(call, sequences=sequences, batch_first=batch_first, side=side)

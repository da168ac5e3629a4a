"""A sentence embedder and a language model."""

import torch
from _zoo import SentenceEmbedder, tokens, trace
from suite import Case, case
from torch import Tensor, nn


@case("text/minilm", attention="sdpa")
def minilm(attention: str) -> Case:
    calls = [tokens(lengths, 30000) for lengths in ([128], [40, 7, 23], [1], [300, 11])]
    inputs = [(name, (("batch", "length"), "int64")) for name in ("ids", "mask")]
    return Case(trace(SentenceEmbedder(attention), *calls[1]), calls, inputs=inputs)


class WordModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.lstm, self.out = nn.Embedding(1000, 256), nn.LSTM(256, 256, 2), nn.Linear(256, 1000)

    def forward(self, ids: Tensor, state: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        hidden, after = self.lstm(self.embed(ids), state)
        return self.out(hidden), after


@case("text/lstm")
def lstm() -> Case:
    state = (torch.randn(2, 3, 256), torch.randn(2, 3, 256))
    calls = [
        (torch.randint(1000, (100, 1)),),
        (torch.randint(1000, (7, 3)), state),
        (torch.randint(1000, (1, 2)), None),
    ]
    return Case(torch.jit.script(WordModel()), calls)

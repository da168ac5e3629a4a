"""A sentence embedder and a language model."""

import torch
from _zoo import SentenceEmbedder, tokens, trace
from suite import Case, case
from torch import Tensor, nn


@case("text/minilm")
def minilm() -> Case:
    return Case(trace(SentenceEmbedder(), *tokens([40, 7, 23], 30000)), tokens([128], 30000))


class WordModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.lstm, self.out = nn.Embedding(1000, 256), nn.LSTM(256, 256, 2), nn.Linear(256, 1000)

    def forward(self, ids: Tensor, state: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        hidden, after = self.lstm(self.embed(ids), state)
        return self.out(hidden), after


@case("text/lstm")
def lstm() -> Case:
    return Case(torch.jit.script(WordModel()), (torch.randint(1000, (100, 1)),))

"""Keeps what the installed release of unjit writes, in a folder named for its version. Run it once for each release."""

import enum
import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import unjit
from unjit.recorder import record

ROWS = np.array([[1, 2, 3]], "float32")


class Sign(enum.Enum):
    PLUS = 1
    MINUS = -1


class Stream(nn.Module):
    """Its result depends on state of every kind."""

    history: list[Tensor]
    counts: dict[str, int]
    last: Tensor | None

    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Linear(3, 2)
        self.mix.load_state_dict({"weight": torch.tensor([[1.0, 0, 0], [0, 1, 1]]), "bias": torch.tensor([0.0, 1])})
        self.register_buffer("total", torch.zeros(2))
        self.calls, self.history, self.counts, self.last, self.sign = 0, [], {"rows": 0}, None, Sign.PLUS

    def forward(self, x: Tensor, gain: float = 1.0) -> Tensor:
        assert gain >= 0, "the gain is negative"
        self.total += torch.relu(self.mix(x)).sum(0) * gain
        self.calls += 1
        self.counts["rows"] += x.size(0)
        self.history.append(x.sum())
        last, self.last = self.last, x.max()
        self.sign = Sign.MINUS if self.sign == Sign.PLUS else Sign.PLUS
        result = self.total + torch.stack(self.history).sum() + self.counts["rows"] * self.sign.value
        return result if last is None else result + last

    @torch.jit.export
    def summary(self) -> tuple[Tensor, int]:
        return self.total, self.calls


def main() -> None:
    folder = Path(__file__).with_name(unjit.__version__)
    folder.mkdir()
    scripted = io.BytesIO()
    torch.jit.save(torch.jit.script(Stream().eval()), scripted, {"labels.txt": "left right"})
    with zipfile.ZipFile(scripted) as source, zipfile.ZipFile(folder / "stream.pt", "w") as target:
        # The source ranges name this machine's folders.
        for name in (name for name in source.namelist() if not name.endswith(".debug_pkl")):
            target.writestr(name, source.read(name))

    model = unjit.from_pytorch(folder / "stream.pt", [("rows", ("count", 3))], loader="native")
    model.save(folder / "stream.unjit")
    live = record(torch.jit.load(folder / "stream.pt"), folder / "calls")
    for _ in range(3):
        model(ROWS)
        live(torch.from_numpy(ROWS))
    (folder / "after_three_calls.state").write_bytes(model.save_state())
    (folder / "after_three_calls.pickle").write_bytes(pickle.dumps(model))


if __name__ == "__main__":
    main()

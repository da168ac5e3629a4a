import io
import runpy
import zipfile
from pathlib import Path

import pytest
import torch
import torchvision
from archives import records_of, with_code, zipped
from harness import check, saved
from language_models import MODELS

import unjit

both = pytest.mark.parametrize("loader", ["tch", "native"])


@both
@pytest.mark.filterwarnings("error:.*unjit does not support")
@pytest.mark.parametrize("name", MODELS)
def test_every_saved_form(name, loader):
    check(MODELS[name](), torch.rand(2, 3), -torch.rand(2, 3), loader=loader, tol=1e-4)


@both
def test_an_operator_from_outside_libtorch(loader):
    def suppress(boxes, scores):
        return torchvision.ops.nms(boxes, scores, 0.5)

    boxes = torch.tensor([[0, 0, 2, 2], [0, 0, 2, 2.1], [5, 5, 6, 6]])
    check(suppress, (boxes, torch.tensor([0.1, 0.9, 0.5])), loader=loader)


class Failing(torch.nn.Module):
    def forward(self, x):
        return x @ x


@both
@pytest.mark.parametrize("example", [None, (torch.ones(2, 2),)], ids=["scripted", "traced"])
def test_an_error_names_the_python_line(loader, example):
    line = Failing.forward.__code__.co_firstlineno + 1
    with pytest.raises(unjit.Error, match=f"{Path(__file__).name}:{line}"):
        unjit.from_pytorch(saved(Failing(), example), loader=loader)(torch.ones(2, 3))


@both
def test_damaged_weights_are_refused(loader):
    file = saved(torch.nn.Linear(8, 8))
    records = records_of(file)
    flipped = bytearray(file)
    flipped[file.index(records["data/0"]) + 5] ^= 1
    for damaged in (bytes(flipped), zipped({**records, "data/0": records["data/0"][:-4]})):
        with pytest.raises(unjit.Error, match="damaged"):
            unjit.from_pytorch(damaged, loader=loader)


class Writer(torch.nn.Module):
    def __init__(self, path: str):
        super().__init__()
        self.path = path

    @torch.jit.export
    def __getstate__(self) -> tuple[str, bool]:
        return self.path, self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[str, bool]) -> None:
        self.path, self.training = state
        torch.save(1, self.path)

    def forward(self, x):
        return x


@both
def test_loading_writes_no_file(loader, tmp_path):
    file = saved(Writer(str(tmp_path / "written")))
    with pytest.raises(unjit.Error, match="aten::save"):
        unjit.from_pytorch(file, loader=loader)
    assert not list(tmp_path.iterdir())


def test_what_a_model_prints_does_not_disturb_the_tch_loader():
    records = records_of(saved(Writer("")))
    name = next(name for name, data in records.items() if name.endswith(".py") and b"torch.save(" in data)
    printing = zipped({**records, name: records[name].replace(b"torch.save(", b"print(")})
    check(printing, torch.ones(2), loader="tch")


def test_tch_is_the_default_and_native_the_fallback(monkeypatch, tmp_path):
    monkeypatch.delenv("UNJIT_LOADER")
    only_tch = zipped({**records_of(saved(Failing())), "byteorder": "big"})
    only_native = with_code("return torch.rfft(x, 1)", 3)
    assert unjit.load(only_tch)(torch.ones(2, 2)).tolist() == [[2, 2], [2, 2]]
    assert unjit.load(only_native)(torch.ones(2)).tolist() == [[2, 0], [0, 0]]

    monkeypatch.setenv("UNJIT_LOADER_PATH", str(tmp_path / "absent"))
    with pytest.raises(unjit.Error, match="big-endian"):
        unjit.load(only_tch)
    with pytest.raises(unjit.Error, match="tch loader is not available"):
        unjit.load(only_tch, loader="tch")


@pytest.mark.parametrize("as_zip", [True, False])
def test_a_checkpoint_is_named(as_zip):
    file = io.BytesIO()
    torch.save(torch.nn.Linear(2, 2).state_dict(), file, _use_new_zipfile_serialization=as_zip)
    assert zipfile.is_zipfile(file) == as_zip
    with pytest.raises(unjit.Error, match=r"`torch.save` checkpoint.*torch\.jit\.script"):
        unjit.load(file.getvalue())


def test_the_catalog_holds_the_schemas_of_this_torch():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts/make-schemas"))
    assert script["CATALOG"].read_text().splitlines() == script["catalog"]().splitlines(), "run scripts/make-schemas"

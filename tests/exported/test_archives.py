"""The layouts of .pt2 files, and files that are damaged or hold what unjit must not load."""

import io
import json
import lzma
import pickle
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from exporting import exported, refusal, saved
from harness import assert_same
from torch import nn, randn
from torch.export.pt2_archive._package import package_pt2

import unjit
from unjit.recorder import record

FOLDER = Path(__file__).parent
GRAPH, WEIGHTS = "models/model.json", "data/weights/model_weights_config.json"


def old_file(name: str) -> bytes:
    return lzma.decompress((FOLDER / f"{name}.pt2.xz").read_bytes())


def records_of(file: bytes) -> dict[str, bytes]:
    """By their names below the top folder, if there is one."""
    archive = zipfile.ZipFile(io.BytesIO(file))
    has_top = "version" not in archive.namelist()
    return {name.partition("/")[2] if has_top else name: archive.read(name) for name in archive.namelist()}


def zipped(records: dict[str, bytes], top="model/", compression=zipfile.ZIP_STORED) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, contents in records.items():
            archive.writestr(top + name, contents)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def program():
    return exported(nn.Linear(3, 2), (randn(1, 3),))


@pytest.mark.parametrize("name", ["torch-2.6", "torch-2.6-decomposed", "torch-2.8", "torch-2.8-decomposed"])
def test_files_of_older_versions(name):
    """scripts/make-exported-fixture wrote them."""
    extra = {"calls.json": None}
    model = unjit.load(old_file(name), _extra_files=extra)
    first, second = json.loads(extra["calls.json"])
    for call in (first, second):
        batch = {key: np.float32(value) for key, value in call["args"][0].items()}
        got, want = model(batch, 0.1), call["result"]
        assert_same(got, {"masked": np.float32(want["masked"]), "rest": tuple(map(np.float32, want["rest"]))}, 1e-4)
    assert sorted(model.state_dict()) == [f"layers.{n}.{part}" for n in "01" for part in ("bias", "weight")] + ["total"]
    assert "must be a multiple of 2 plus 1" in refusal(model, {**batch, "rows": batch["rows"][:, :4]}, 0.1)


def test_an_archive_that_was_zipped_again_loads_alike(program):
    records, x = records_of(saved(program)), randn(1, 3)
    for top in ("", "renamed/"):
        assert_same(unjit.load(zipped(records, top, zipfile.ZIP_DEFLATED))(x), program.module()(x))


@pytest.mark.parametrize("protocol", [2, 4])
def test_weights_in_a_pickle_of_any_protocol(program, protocol):
    records, buffer, x = records_of(saved(program)), io.BytesIO(), randn(1, 3)
    state = nn.Linear(3, 2).state_dict()
    torch.save(state, buffer, pickle_protocol=protocol)
    assert_same(
        unjit.load(zipped({**records, "data/weights/model.pt": buffer.getvalue()}))(x),
        x @ state["weight"].T + state["bias"],
    )


def test_several_programs_become_submodules(program):
    other, buffer, x = exported(nn.Tanh(), (randn(1, 3),)), io.BytesIO(), randn(1, 3)
    package_pt2(buffer, exported_programs={"encoder": program, "decoder": other})
    model = unjit.load(buffer.getvalue())
    assert_same([model.encoder(x), model.decoder(x)], [program.module()(x), x.tanh()])


def test_the_commands_take_a_program(program, tmp_path):
    torch.export.save(program, tmp_path / "model.pt2")
    np.save(tmp_path / "x", np.ones((1, 3), "float32"))
    record(program.module(), tmp_path / "calls")(randn(1, 3))

    def command(line):
        arguments = [sys.executable, "-m", "unjit", *line.split()]
        return subprocess.run(
            arguments, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ).stdout

    assert "forward(input: Tensor) -> Tensor" in command("inspect model.pt2")
    assert "unjit matches PyTorch" in command("check model.pt2 --recording calls")
    assert "give a --recording" in command("check model.pt2 --input x.npy")


def test_a_pickle_runs_nothing(program, tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "marker"), "w")

    inner = zipped({"data.pkl": pickle.dumps({"weight": Marker()}, protocol=2)})
    message = refusal(unjit.load, zipped({**records_of(saved(program)), "data/weights/model.pt": inner}))
    assert 'a call of "io.open" in "weight"' in message and not (tmp_path / "marker").exists()


def test_what_cannot_be_loaded_is_named(program):
    records = records_of(saved(program))

    def changed(name, old, new):
        assert old in records[name]
        return {**records, name: records[name].replace(old, new, 1)}

    parameter = b'{"parameter": {"arg": {"name": "p_weight"}, "parameter_name": "weight"}}'
    custom = b'{"custom_obj": {"arg": {"name": "queue", "class_fqn": "mine.Queue"}, "custom_obj_name": "queue"}}'
    weight = "data/weights/" + json.loads(records[WEIGHTS])["config"]["weight"]["path_name"]
    compiled = {"archive_format": b"pt2", "archive_version": b"0", "data/aotinductor/model/model.so": b""}
    for archive, message in [
        (compiled, "only code that AOTInductor compiled"),
        (changed(GRAPH, parameter, custom), 'an object of the custom class "mine.Queue"'),
        (changed(GRAPH, b'"major": 8', b'"major": 7'), "torch 2.5 or older"),
        (changed(GRAPH, b'"major": 8', b'"major": 9'), "version 9"),
        (changed(GRAPH, b'"guards_code": []', b'"guards_code": ["lambda: 1"]'), "the guard `lambda: 1`"),
        (changed(GRAPH, b"aten.linear", b"aten.newer"), "aten::newer"),
        (changed(WEIGHTS, b'"dtype": 7', b'"dtype": 29'), "a float8 dtype"),
        ({**records, GRAPH: records[GRAPH][:-9]}, "its graph cannot be read"),
        ({**records, GRAPH: b"[" * 100_000}, "its graph cannot be read"),
        ({**records, weight: records[weight][:-1]}, "reaches outside the storage"),
        ({**records, weight: b""}, "a fake or meta tensor"),
        ({name: contents for name, contents in records.items() if name != weight}, f"{weight} is missing"),
        ({**records, "byteorder": b"big"}, "big-endian"),
    ]:
        assert message in refusal(unjit.load, zipped(archive))
    whole = zipped(records)
    assert "damaged" in refusal(unjit.load, whole.replace(records[weight], bytes(len(records[weight]))))


def test_a_changed_graph_is_refused_or_is_a_model():
    """Each change keeps the JSON valid, so that it reaches the translation. None may cause a panic."""
    records, choose = records_of(old_file("torch-2.8-decomposed")), random.Random(0).choice
    graph, outcomes = json.loads(records[GRAPH]), set()

    def places(container):
        for key in container if isinstance(container, dict) else range(len(container)):
            if key not in ("metadata", "device"):
                yield container, key
                if isinstance(container[key], dict | list):
                    yield from places(container[key])

    everywhere = list(places(graph))
    for _ in range(100):
        container, key = choose(everywhere)
        old = container[key]
        alike = [
            value
            for value in (other[at] for other, at in everywhere)
            if type(value) is type(old) and not isinstance(value, dict | list)
        ]
        container[key] = choose([old[1:], old * 2, []] if isinstance(old, list) else [*alike, {"as_int": -1}])
        try:
            outcomes.add(type(unjit.load(zipped({**records, GRAPH: json.dumps(graph).encode()}))))
        except unjit.Error:
            outcomes.add(unjit.Error)
        container[key] = old
    assert outcomes == {unjit.Model, unjit.Error}

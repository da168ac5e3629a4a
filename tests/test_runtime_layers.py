"""The modules of runtime/src are layers, in the order of lib.rs. Each may use only those before it."""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent.parent / "runtime" / "src"


def code_of(path):
    return re.sub(r"//.*", "", path.read_text())


def files_of(layer):
    return [*SOURCE.glob(f"{layer}.rs"), *SOURCE.glob(f"{layer}/**/*.rs")]


ROOT = code_of(SOURCE / "lib.rs")
LAYERS = re.findall(r"^mod (\w+);", ROOT, re.MULTILINE)


def layers_of_names():
    """The layer of each name that can follow `crate::`. What a glob exports belongs to the last layer that has one."""
    exports = re.findall(r"^pub use (\w+)::(.*?);", ROOT, re.MULTILINE | re.DOTALL)
    named = {name: layer for layer, names in exports if layer in LAYERS for name in re.findall(r"\w+", names)}
    for layer in (layer for layer, names in exports if names == "*"):
        for path in files_of(layer):
            named |= dict.fromkeys(
                re.findall(r"^pub\S* (?:struct|enum|type|trait|fn) (\w+)", code_of(path), re.MULTILINE), layer
            )
    return named | {layer: layer for layer in LAYERS}


def layers_of_methods():
    """A layer can add methods to `Context`, and a call of one needs no import."""
    return {
        name: layer
        for layer in LAYERS
        for path in files_of(layer)
        for block in re.findall(r"^impl Context<'_> \{.*?^\}", code_of(path), re.MULTILINE | re.DOTALL)
        for name in re.findall(r"\bfn (\w+)", block) + re.findall(r"(\w+) [A-Z]\w+[,)]", block)
    }


NAMES, METHODS = layers_of_names(), layers_of_methods()


def layers_used_by(code, depth):
    """`depth` is the number of `super`s that lead from the file to the crate's root."""
    paths = re.findall(rf"(?:\bcrate::|(?<!:)(?:super::){{{depth}}})(\w+|\{{[^;]*\}})", code)
    names = {name for path in paths for name in re.findall(r"(?<![:\w])\w+", path)}
    methods = re.findall(r"\bcx\s*\.(\w+)\(", code)
    return {NAMES[name] for name in names if name in NAMES} | {METHODS[name] for name in methods if name in METHODS}


def test_every_file_is_in_a_layer():
    assert {path for layer in LAYERS for path in files_of(layer)} | {SOURCE / "lib.rs"} == set(SOURCE.rglob("*.rs"))


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_uses_only_those_before_it(layer):
    later = set(LAYERS[LAYERS.index(layer) + 1 :])
    for path in files_of(layer):
        depth = len(path.relative_to(SOURCE).parts) - (path.name == "mod.rs")
        assert not layers_used_by(code_of(path), depth) & later, path


def test_only_the_tensor_layer_adds_methods_to_tensors():
    assert {layer for layer in LAYERS for path in files_of(layer) if "impl Tensor " in code_of(path)} == {"tensor"}


@pytest.mark.parametrize("layer", LAYERS[LAYERS.index("cuda") + 1 : LAYERS.index("model")])
def test_only_the_model_chooses_a_device(layer):
    for path in files_of(layer):
        assert not re.search(r"\b(cpu|cuda|Cpu|Cuda|Device::|unjit_driver)\b", code_of(path)), path


@pytest.mark.parametrize("layer", ["passes", "fuse"])
def test_no_pass_calls_a_kernel(layer):
    for path in files_of(layer):
        assert not re.search(r"\.backend\b|unjit_kernels", code_of(path)), path


@pytest.mark.parametrize(
    ("code", "layer"),
    [
        ("use crate::plan::Plan;", "plan"),
        ("use crate::{Result, fuse::{Knowledge, fuse}};", "fuse"),
        ("crate::with_host(work)", "model"),
        ("use super::super::ops::Args;", "ops"),
        ("let y = cx.matmul(a, b)?;", "ops"),
        ("cx.add(a, b)", "ops"),
        ("use crate::Value;", "value"),
    ],
)
def test_a_use_is_noticed(code, layer):
    assert layer in layers_used_by(code, depth=2)

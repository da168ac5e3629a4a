//! Tests of loading that need no torch. They write their own archives; `tests/loaders` has those that torch writes.

mod code;
mod damage;
mod values;

use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::error::Result;
use super::*;

/// An archive's records, to change before they are zipped.
#[derive(Clone)]
struct Records(Vec<(String, Vec<u8>)>);

impl Records {
    /// `code` defines the module `M`, whose pickled attributes follow.
    fn new(code: &str, attributes: &[(&str, Vec<u8>)]) -> Records {
        Records(Vec::new())
            .with("version", "10\n")
            .with("code/__torch__.py", code)
            .with("data.pkl", [b"\x80\x02", &object("M", dict(attributes))[..], b"."].concat())
            .with("constants.pkl", b"\x80\x02).")
    }

    /// A module with no attributes, whose `forward(x: Tensor)` has this body.
    fn forward(result: &str, body: &str) -> Records {
        let body: String = body.lines().map(|line| format!("    {line}\n")).collect();
        Records::new(
            &format!("class M(Module):\n  def forward(self: __torch__.M, x: Tensor) -> {result}:\n{body}"),
            &[],
        )
    }

    fn with(mut self, name: &str, bytes: impl AsRef<[u8]>) -> Records {
        self.0.retain(|(other, _)| other != name);
        self.0.push((name.into(), bytes.as_ref().into()));
        self
    }

    fn zipped_with(&self, options: SimpleFileOptions) -> Vec<u8> {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        for (name, bytes) in &self.0 {
            zip.start_file(format!("model/{name}"), options).unwrap();
            zip.write_all(bytes).unwrap();
        }
        zip.finish().unwrap().into_inner()
    }

    fn zipped(&self) -> Vec<u8> {
        self.zipped_with(SimpleFileOptions::default().compression_method(CompressionMethod::Stored))
    }

    fn load(&self) -> Result<TorchModule> {
        load_bytes(&self.zipped())
    }

    /// The message of the error that loading must give.
    fn refusal(&self) -> String {
        self.load().map(drop).unwrap_err().to_string()
    }

    /// The same under a budget that is quick to use up.
    fn refusal_within(&self, bytes: usize, nodes: usize) -> String {
        let archive = Archive::read(File::Bytes(&self.zipped())).unwrap();
        native::load(&archive, &[], &Budget::new(bytes, nodes)).map(drop).unwrap_err().to_string()
    }
}

fn load_bytes(bytes: &[u8]) -> Result<TorchModule> {
    let options = LoadOptions { loader: Some(Loader::Native), ..LoadOptions::default() };
    load(File::Bytes(bytes), &options).map(|(module, _)| module)
}

fn int(value: i32) -> Vec<u8> {
    [&b"J"[..], &value.to_le_bytes()].concat()
}

fn string(text: &str) -> Vec<u8> {
    [&b"X"[..], &(text.len() as u32).to_le_bytes(), text.as_bytes()].concat()
}

fn tuple(items: &[Vec<u8>]) -> Vec<u8> {
    [b"(", &items.concat()[..], b"t"].concat()
}

fn ints(values: &[i32]) -> Vec<u8> {
    tuple(&values.iter().copied().map(int).collect::<Vec<_>>())
}

fn list(items: &[Vec<u8>]) -> Vec<u8> {
    [b"](", &items.concat()[..], b"e"].concat()
}

fn dict(entries: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let entries: Vec<_> = entries.iter().flat_map(|(key, value)| [string(key), value.clone()]).collect();
    [b"}(", &entries.concat()[..], b"u"].concat()
}

fn global(name: &str) -> Vec<u8> {
    let (module, name) = name.rsplit_once('.').unwrap();
    format!("c{module}\n{name}\n").into()
}

fn call(function: &str, arguments: &[Vec<u8>]) -> Vec<u8> {
    [global(function), tuple(arguments), b"R".into()].concat()
}

fn object(class: &str, state: Vec<u8>) -> Vec<u8> {
    [global(&format!("__torch__.{class}")), b")\x81".into(), state, b"b".into()].concat()
}

/// A vector in the record `data/KEY`, which is said to hold `length` elements.
fn tensor(kind: &str, key: &str, length: i32, offset: i32, size: i32) -> Vec<u8> {
    let id = [string("storage"), global(&format!("torch.{kind}Storage")), string(key), string("cpu"), int(length)];
    let storage = [tuple(&id), b"Q".into()].concat();
    let hooks = call("collections.OrderedDict", &[]);
    call("torch._utils._rebuild_tensor_v2", &[storage, int(offset), ints(&[size]), ints(&[1]), b"\x89".into(), hooks])
}

/// A model with most kinds of statement and attribute.
fn sample() -> Records {
    let attributes = [
        ("weight", tensor("Float", "0", 4, 1, 3)),
        ("mode", [global("__torch__.Mode"), int(1), b"R".into()].concat()),
        ("sizes", call("torch.jit._pickle.build_intlist", &[list(&[int(2), int(3)])])),
        ("0", object("Tally", tuple(&[int(7)]))),
    ];
    let source = tuple(&[string("def forward(self, x):\n    return x\n"), string("model.py"), int(10)]);
    let ranges = tuple(&[tuple(&[int(0), tuple(&[source, int(26), int(34)])])]);
    Records::new(include_str!("sample.txt"), &attributes)
        .with("data/0", [1.0f32, 2.0, 3.0, 4.0].map(f32::to_le_bytes).concat())
        .with("code/__torch__.py.debug_pkl", [ranges, b".".into()].concat())
        .with("extra/notes.txt", "kept")
}

#[test]
fn other_kinds_of_file_are_named() {
    let zip = |name: &str| Records(Vec::new()).with(name, "").zipped();
    for (bytes, what) in [
        (Vec::new(), "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n".into(), "git lfs pull"),
        (b"\x80\x02\x8a\x0a\x6c\xfc".into(), "`torch.save` checkpoint"),
        (zip("data.pkl"), "`torch.save` checkpoint"),
        (zip("photo.png"), "zip archive of other files"),
        (b"\x20\0\0\0PTMF".into(), "Mobile flatbuffer"),
        (b"\x08\x08\x12\x07pytorch".into(), "ONNX model"),
        (b"\x40\0\0\0\0\0\0\0{\"w\"".into(), "safetensors"),
        (b"\n<!DOCTYPE html>".into(), "web page"),
        (unjit_graph::file::MAGIC.into(), ".unjit file"),
    ] {
        let message = load_bytes(&bytes).unwrap_err().to_string();
        assert!(message.contains(what), "{message}");
    }
}

#[test]
fn compressed_and_zip64_archives_load_alike() {
    let (stored, options) = (sample().load().unwrap(), SimpleFileOptions::default());
    assert_eq!(stored.extra_files["notes.txt"], "kept");
    for options in [options.compression_method(CompressionMethod::Deflated), options.large_file(true)] {
        assert_eq!(load_bytes(&sample().zipped_with(options)).unwrap(), stored);
    }
}

#[test]
fn a_newer_version_and_another_byte_order_are_refused() {
    assert!(sample().with(".data/version", "11").refusal().contains("version 11"));
    assert!(sample().with("byteorder", "big").refusal().contains("big-endian"));
}

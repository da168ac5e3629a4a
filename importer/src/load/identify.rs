//! Tells what a file is, when it is not a model that unjit reads.

use super::{LoadError, export};

const FROM_PYTHON: &str = "build the model in Python, load these weights into it, and save it with \
    `torch.jit.script(model).save(path)`, `torch.jit.trace(model, example).save(path)` or `torch.export.save`";
const FROM_ORIGINAL: &str = "save the PyTorch model that it came from with `torch.jit.save`";
const DOWNLOAD: &str = "download or save it again";
const UNPACK: &str = "unpack it, and open the .pt file inside";
const CHECKPOINT: (&str, &str) = ("a `torch.save` checkpoint", FROM_PYTHON);

/// How many of a file's first bytes [`check_start`] needs.
pub const START_LENGTH: u64 = 512;

fn refusal((what, advice): (&'static str, &'static str)) -> LoadError {
    LoadError::NotTorchScript { what, advice }
}

/// Refuses anything that does not start as a zip archive does.
pub fn check_start(start: &[u8]) -> Result<(), LoadError> {
    let has = |offset: usize, magic: &[u8]| start.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    Err(refusal(match start {
        [b'P', b'K', ..] => return Ok(()),
        [] => ("empty", DOWNLOAD),
        _ if has(0, b"version https://git-lfs") => ("a Git LFS pointer", "run `git lfs pull` to fetch the real file"),
        _ if has(0, &unjit_graph::file::MAGIC) => ("a .unjit file", "it needs no conversion, so load it as it is"),
        _ if has(4, b"PTMF") => ("a PyTorch Mobile flatbuffer", FROM_ORIGINAL),
        _ if has(4, b"ET1") => ("an ExecuTorch program", FROM_ORIGINAL),
        _ if has(4, b"TFL3") => ("a TensorFlow Lite model", FROM_ORIGINAL),
        _ if has(0, b"GGUF") => ("a GGUF file", FROM_ORIGINAL),
        _ if has(0, b"\x93NUMPY") => ("a NumPy array", "give the model's .pt file in its place"),
        _ if has(257, b"ustar") => ("a tar archive", UNPACK),
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => ("a safetensors file", FROM_PYTHON),
        [0x1f, 0x8b, ..] => ("a gzip archive", UNPACK),
        [0x80, 2..=5, ..] => CHECKPOINT,
        // A protobuf that opens with its IR version, and goes on with a later field of `ModelProto`.
        [0x08, 1..=0x7f, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a | 0x42, ..] => ("an ONNX model", FROM_ORIGINAL),
        _ if start.trim_ascii_start().starts_with(b"<") => ("a web page", "check the address, and download it again"),
        _ => ("of an unknown kind", "check that `torch.jit.save` or `torch.export.save` wrote it"),
    }))
}

/// Refuses a zip archive that is neither TorchScript nor an exported program, given its members' whole names.
pub fn check_members(names: &[String]) -> Result<(), LoadError> {
    let has = |wanted: &str| names.iter().any(|name| name.split_once('/').map_or(&**name, |(_, rest)| rest) == wanted);
    let has_code = || names.iter().any(|name| name.contains("/code/"));
    if export::MARKERS.into_iter().any(has) {
        return Ok(());
    }
    Err(refusal(if has(".data/extern_modules") {
        ("a `torch.package` archive", "load it with `torch.package`, and save the model with `torch.jit.save`")
    } else if has("model.json") && has_code() {
        ("in the format of torch 1.2 or older", "load it with a torch from 1.3 to 1.13, and save it again")
    } else if has("data.pkl") && !has("constants.pkl") && !has_code() {
        CHECKPOINT
    } else if has("data.pkl") || has("constants.pkl") {
        return Ok(());
    } else {
        ("a zip archive of other files", UNPACK)
    }))
}

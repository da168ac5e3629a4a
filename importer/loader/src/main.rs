//! `unjit-loader MODEL [+PACKAGE]... [SCHEMA]...`: opens a TorchScript file with libtorch, and answers requests about it.
//!
//! It is a process of its own so that a file that crashes libtorch is only an error. `unjit_importer::libtorch` starts
//! it, and describes the protocol.

mod shim;

use std::io::Read;
use std::process::ExitCode;
use std::sync::mpsc;

use tch::{CModule, Device};

const TORCH_VERSION: &str = "2.15.0";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let Some((path, schemas)) = arguments.split_first().filter(|(path, _)| !path.starts_with('-')) else {
        eprintln!("unjit-loader is a part of unjit, which starts it; run `unjit --help`");
        return ExitCode::from(2);
    };
    if let Some(version) = torch_version().filter(|version| version != TORCH_VERSION) {
        eprintln!("it found torch {version}");
        return ExitCode::FAILURE;
    }
    let requests = requests();
    shim::start();
    let add = |argument: &String| argument.strip_prefix('+').map_or_else(|| shim::declare(argument), load_package);
    let loaded = schemas.iter().try_for_each(add).and_then(|()| {
        CModule::load_on_device(path, Device::Cpu).map_err(|error| match error {
            tch::TchError::Torch(message) => message,
            other => other.to_string(),
        })
    });
    match loaded {
        Ok(mut module) => {
            shim::report(None);
            requests.iter().for_each(|request| shim::serve(&mut module, &request));
        }
        Err(message) => shim::report(Some(&message)),
    }
    shim::exit()
}

/// The version of the libtorch that this process runs on, where its installation states one.
fn torch_version() -> Option<String> {
    let library = shim::library_path()?;
    let read = |name: &str| std::fs::read_to_string(library.parent()?.with_file_name(name)).ok();
    let version = read("build-version")
        .or_else(|| Some(read("version.py")?.split_once("__version__ =")?.1.split(['\'', '"']).nth(1)?.into()))?;
    version.trim().split('+').next().map(String::from)
}

/// Loads the operators of torchvision or torchaudio, whose package lies beside torch's.
fn load_package(name: &str) -> Result<(), String> {
    let packages = shim::library_path().and_then(|library| Some(library.ancestors().nth(3)?.to_owned()));
    let candidates = ["_C_stable.so", "_C.so", "lib/libtorchaudio.so"]
        .map(|file| packages.clone().unwrap_or_default().join(name).join(file));
    let library = candidates.iter().find(|path| path.is_file());
    shim::load_library(library.ok_or_else(|| format!("the model calls {name}; install that beside torch"))?)
}

/// Reads on a thread of its own, so that the process ends with its parent even while a model loops forever.
fn requests() -> mpsc::Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let (mut input, mut length) = (std::io::stdin().lock(), [0; 8]);
        while input.read_exact(&mut length).is_ok() {
            let mut request = Vec::new();
            let read = input.by_ref().take(u64::from_le_bytes(length)).read_to_end(&mut request);
            if read.is_err() || sender.send(request).is_err() {
                break;
            }
        }
        shim::exit()
    });
    receiver
}

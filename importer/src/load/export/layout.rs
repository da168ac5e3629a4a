//! Where an archive keeps its programs and their weights. That changed in torch 2.8, and again in 2.9.

use bytes::Bytes;
use indexmap::IndexMap;

use crate::load::archive::Records;
use crate::load::error::{LoadError, Result, damaged};

/// The one program of a file from torch 2.7 or earlier.
const EARLY_GRAPH: &str = "serialized_exported_program.json";
/// An archive with a record of either name is of `torch.export`.
pub const MARKERS: [&str; 2] = ["archive_format", EARLY_GRAPH];
/// The name under which `torch.export.save` files a program.
const MAIN_NAME: &str = "model";

/// The names of one program's records.
pub struct Place {
    /// The dotted name of the module that it becomes. That of the main program is empty.
    pub module: String,
    pub graph: String,
    /// The state dict, and then the constants.
    pub weights: [Tensors; 2],
}

/// A set of named tensors.
pub enum Tensors {
    /// Up to torch 2.8: a dict that `torch.save` wrote to this record.
    Pickled(String),
    /// A record of JSON that lists them. Their storages are records in the folder.
    Listed { list: String, folder: String },
}

pub fn is_exported(records: &Records) -> bool {
    MARKERS.iter().any(|name| records.get(name).is_some())
}

pub fn programs(records: &Records) -> Result<Vec<Place>> {
    if records.get(EARLY_GRAPH).is_some() {
        let weights = ["state_dict", "constants"].map(|kind| Tensors::Pickled(format!("serialized_{kind}.pt")));
        return Ok(vec![Place { module: String::new(), graph: EARLY_GRAPH.into(), weights }]);
    }
    let version = String::from_utf8_lossy(records.require("archive_version")?);
    if version.trim() != "0" {
        return Err(LoadError::Unsupported(format!("version {version:.20} of the .pt2 archive")));
    }
    let names: Vec<_> =
        records.iter().filter_map(|(name, _)| name.strip_prefix("models/")?.strip_suffix(".json")).collect();
    if names.is_empty() {
        let is_compiled = records.iter().any(|(name, _)| name.starts_with("data/aotinductor/"));
        return Err(if is_compiled { LoadError::OnlyCompiledCode } else { damaged("it holds no program") });
    }
    let place = |&name: &&str| Place {
        module: if name == MAIN_NAME || names.len() == 1 { String::new() } else { name.into() },
        graph: format!("models/{name}.json"),
        weights: ["weights", "constants"].map(|kind| {
            let (folder, pickled) = (format!("data/{kind}/"), format!("data/{kind}/{name}.pt"));
            match records.get(&pickled) {
                Some(_) => Tensors::Pickled(pickled),
                None => Tensors::Listed { list: format!("{folder}{name}_{kind}_config.json"), folder },
            }
        }),
    };
    Ok(names.iter().map(place).collect())
}

pub fn extra_files(records: &Records) -> IndexMap<String, Bytes> {
    records.below(if records.get(EARLY_GRAPH).is_some() { "extra_files/" } else { "extra/" })
}

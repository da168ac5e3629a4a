//! The zip archive that a `.pt` or a `.pt2` file is, with the checks that libtorch leaves out.

use std::io::{BufReader, Cursor, Read, Seek};

use bytes::Bytes;
use indexmap::IndexMap;
use unjit_graph::DType;
use zip::ZipArchive;
use zip::read::{ArchiveOffset, Config};

use super::error::{LoadError, Result, damaged};
use super::pickle::{Id, Pickle};
use super::{File, export, identify, limits};

/// The members of a zip archive, whose checksums are right, by their names below the top folder.
///
/// Each has an allocation of its own, so it can be freed alone.
pub struct Records(IndexMap<String, Bytes>);

/// A TorchScript file. Each storage is as long as its pickle says.
pub struct Archive {
    pub records: Records,
    /// The module tree.
    pub data: Pickle,
    /// The tuple of the code's `CONSTANTS`.
    pub constants: Pickle,
}

pub struct Storage<'a> {
    pub record: String,
    pub bytes: &'a Bytes,
    pub dtype: DType,
    /// 1, but for the dtypes of 4 and 2 bits, which count as quint8.
    pub values_per_element: usize,
    /// Whether it is of the meta device, and so has no bytes.
    pub is_meta: bool,
}

trait Source: Read + Seek {}
impl<T: Read + Seek> Source for T {}

/// The bytes of a path that can be read only once.
pub fn read_if_pipe(file: File<'_>) -> Result<Option<Vec<u8>>> {
    match file {
        File::Path(path) if !path.metadata()?.is_file() => {
            let mut pipe = std::fs::File::open(path)?;
            let mut bytes = read_start(&mut pipe)?;
            pipe.read_to_end(&mut bytes)?;
            Ok(Some(bytes))
        }
        _ => Ok(None),
    }
}

fn read_start(source: &mut dyn Read) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    source.take(identify::START_LENGTH).read_to_end(&mut start)?;
    identify::check_start(&start)?;
    Ok(start)
}

/// `check_names` may refuse the archive before it is unpacked, and `limit` bounds the bytes that it unpacks to.
fn read_records(source: &mut dyn Source, check_names: fn(&[String]) -> Result<()>, limit: u64) -> Result<Records> {
    read_start(source)?;
    let broken = |error: zip::result::ZipError| damaged(error.to_string());
    // The file starts with its first record. Left to search for that, the reader can be misled by a record's padding.
    let zip = ZipArchive::with_config(Config { archive_offset: ArchiveOffset::Known(0) }, source);
    let mut zip = zip.map_err(|error| damaged(format!("its table of contents is missing or unreadable: {error}")))?;
    let names: Vec<_> = zip.file_names_raw().map(|name| String::from_utf8_lossy(name).into_owned()).collect();
    check_names(&names)?;
    // No checksum covers a name, but each is stored twice.
    zip.validate_header_consistency().map_err(broken)?;

    let has_top_folder = !names.iter().any(|name| export::MARKERS.contains(&name.as_str()));
    let (mut records, mut room) = (IndexMap::new(), limit);
    for (index, name) in names.iter().enumerate() {
        let name = if has_top_folder { name.split_once('/').map_or("", |(_, rest)| rest) } else { name };
        if name.is_empty() || name.ends_with('/') {
            continue;
        }
        let member = zip.by_index(index).map_err(broken)?;
        let size = member.size();
        room = room
            .checked_sub(size)
            .ok_or_else(|| LoadError::OverLimit(format!("it unpacks to more than {limit} bytes")))?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(usize::try_from(size).unwrap_or(usize::MAX)).map_err(std::io::Error::from)?;
        // The checksum is compared at the member's end, so one more byte is asked for.
        let read = member.take(size + 1).read_to_end(&mut bytes);
        if read.map_err(|error| damaged(format!("{name:?}: {error}")))? as u64 != size {
            return Err(damaged(format!("{name:?} has the wrong length")));
        }
        records.entry(name.to_owned()).or_insert(bytes.into());
    }
    Ok(Records(records))
}

impl Archive {
    pub fn read(file: File<'_>) -> Result<Archive> {
        Archive::new(Records::read(file)?)
    }

    pub fn new(records: Records) -> Result<Archive> {
        if export::is_exported(&records) {
            return Err(LoadError::NotTorchScript {
                what: "an exported program",
                advice: "to compare it with PyTorch, save some calls with `unjit.recorder` and give a --recording",
            });
        }
        let pickle = |name| Pickle::parse(records.require(name)?);
        let archive = Archive { data: pickle("data.pkl")?, constants: pickle("constants.pkl")?, records };
        for (folder, pickle) in [("data", &archive.data), ("constants", &archive.constants)] {
            pickle.persistent_ids().try_for_each(|id| archive.records.storage(folder, pickle, id).map(drop))?;
        }
        Ok(archive)
    }

    /// The format version, which says what some operators meant when the file was saved.
    pub fn version(&self) -> Result<u32> {
        let record = self.records.get(".data/version").or(self.records.get("version"));
        let version = record.and_then(|bytes| std::str::from_utf8(bytes).ok()?.trim().parse().ok());
        version.ok_or_else(|| damaged("it states no version"))
    }
}

impl Records {
    /// Refuses what is neither TorchScript nor an exported program.
    pub fn read(file: File<'_>) -> Result<Records> {
        let read = |source: &mut dyn Source, length| {
            read_records(source, identify::check_members, limits::max_unpacked(length))
        };
        match file {
            File::Bytes(bytes) => read(&mut Cursor::new(bytes), bytes.len() as u64),
            File::Path(path) => read(&mut BufReader::new(std::fs::File::open(path)?), path.metadata()?.len()),
        }
    }

    /// A record that `torch.save` wrote, which is an archive itself. That compresses nothing, so it may not grow.
    pub fn nested(&self, name: &str) -> Result<Records> {
        let bytes = self.require(name)?;
        if !bytes.starts_with(b"PK") {
            return Err(damaged(format!("{name:?} is not what `torch.save` writes")));
        }
        read_records(&mut Cursor::new(bytes), |_| Ok(()), bytes.len() as u64)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Bytes)> {
        self.0.iter()
    }

    pub fn get(&self, name: &str) -> Option<&Bytes> {
        self.0.get(name)
    }

    pub fn require(&self, name: &str) -> Result<&Bytes> {
        self.get(name).ok_or_else(|| damaged(format!("{} is missing", name.escape_debug())))
    }

    /// The records below a folder such as `extra/`, by their names there.
    pub fn below(&self, folder: &str) -> IndexMap<String, Bytes> {
        self.iter().filter_map(|(name, bytes)| Some((name.strip_prefix(folder)?.into(), bytes.clone()))).collect()
    }

    pub fn check_byte_order(&self) -> Result<()> {
        match self.get("byteorder") {
            Some(order) if order != "little" => Err(LoadError::Unsupported("big-endian tensors".into())),
            _ => Ok(()),
        }
    }

    /// The storage that a pickle's persistent id names.
    pub fn storage(&self, folder: &str, pickle: &Pickle, id: Id) -> Result<Storage<'_>> {
        let &[_, class, key, device, count, ..] = pickle.items(id)? else {
            return Err(damaged("a storage has no size"));
        };
        let class = pickle.global(class)?;
        let dtype = storage_dtype(class).ok_or_else(|| LoadError::Unsupported(format!("tensors in a {class:?}")))?;
        // A key is a number. A long one would be copied for each tensor that names it.
        let key = pickle.str(key).ok().filter(|key| key.len() <= 64).ok_or_else(|| damaged("a storage has no key"))?;
        let name = format!("{folder}/{key}");
        let bytes = self.get(&name).ok_or_else(|| damaged(format!("the storage {name:?} is missing")))?;
        let is_meta = pickle.str(device).is_ok_and(|device| device == "meta");
        if !is_meta && pickle.size(count)? > bytes.len() / dtype.size() {
            return Err(damaged(format!("the storage {name:?} is shorter than its tensors")));
        }
        let values_per_element = match class {
            "torch.QUInt4x2Storage" => 2,
            "torch.QUInt2x4Storage" => 4,
            _ => 1,
        };
        Ok(Storage { record: name, bytes, dtype, values_per_element, is_meta })
    }
}

fn storage_dtype(class: &str) -> Option<DType> {
    Some(match class.strip_prefix("torch.")?.strip_suffix("Storage")? {
        "Bool" => DType::Bool,
        "Byte" => DType::U8,
        "Char" => DType::I8,
        "Short" => DType::I16,
        "Int" => DType::I32,
        "Long" => DType::I64,
        "Half" => DType::F16,
        "BFloat16" => DType::BF16,
        "Float" => DType::F32,
        "Double" => DType::F64,
        "ComplexFloat" => DType::C64,
        "ComplexDouble" => DType::C128,
        "QInt8" => DType::QInt8,
        "QUInt8" | "QUInt4x2" | "QUInt2x4" => DType::QUInt8,
        "QInt32" => DType::QInt32,
        _ => return None,
    })
}

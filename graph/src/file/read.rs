//! Reads `.unjit` files.

use std::io::Read;

use bytes::Bytes;
use xxhash_rust::xxh3::Xxh3;

use super::{Contents, MAGIC, ReadError, VERSION, padding_after};
use crate::Program;

const CUT_SHORT: ReadError = ReadError::Damaged("it ends too early");

enum Source<'a> {
    Stream(&'a mut dyn Read),
    /// The whole file, of which each part is a view.
    Shared(&'a Bytes),
}

/// Hashes what it reads, and never allocates more than the file has left.
struct Reader<'a> {
    source: Source<'a>,
    position: u64,
    length: u64,
    hash: Xxh3,
}

impl Reader<'_> {
    fn take(&mut self, count: u64) -> Result<Bytes, ReadError> {
        let size = usize::try_from(count).ok().filter(|_| count <= self.length - self.position).ok_or(CUT_SHORT)?;
        let bytes = match &mut self.source {
            Source::Shared(file) => file.slice_ref(&file[self.position as usize..][..size]),
            Source::Stream(stream) => {
                let mut bytes = Vec::new();
                bytes.try_reserve_exact(size).map_err(std::io::Error::from)?;
                if stream.take(count).read_to_end(&mut bytes)? < size {
                    return Err(CUT_SHORT);
                }
                bytes.into()
            }
        };
        self.position += count;
        self.hash.update(&bytes);
        Ok(bytes)
    }

    fn number<const N: usize>(&mut self) -> Result<[u8; N], ReadError> {
        self.take(N as u64)?[..].try_into().map_err(|_| CUT_SHORT)
    }

    fn part(&mut self, count: u64) -> Result<Bytes, ReadError> {
        let bytes = self.take(count)?;
        self.take(padding_after(self.position) as u64)?;
        Ok(bytes)
    }

    /// Reads whatever is left, and checks the hash at its end.
    fn finish(mut self) -> Result<(), ReadError> {
        while self.length - self.position > 8 {
            self.take((self.length - self.position - 8).min(1 << 20))?;
        }
        let intact = self.hash.digest() == u64::from_le_bytes(self.number()?);
        intact.then_some(()).ok_or(ReadError::Damaged("its checksum does not match"))
    }
}

/// Reads and verifies a file of `length` bytes. Each storage gets an allocation of its own, so it can be freed alone.
pub fn read(source: &mut dyn Read, length: u64) -> Result<Program, ReadError> {
    read_from(Source::Stream(source), length)
}

pub(super) fn read_shared(file: &Bytes) -> Result<Program, ReadError> {
    read_from(Source::Shared(file), file.len() as u64)
}

fn read_from(source: Source, length: u64) -> Result<Program, ReadError> {
    let mut reader = Reader { source, position: 0, length, hash: Xxh3::new() };
    if length < MAGIC.len() as u64 || reader.number()? != MAGIC {
        return Err(ReadError::NotUnjit);
    }
    let version = u32::from_le_bytes(reader.number()?);
    if version > VERSION {
        return Err(ReadError::TooNew(version));
    }
    let json_length = u64::from_le_bytes(reader.number()?);
    let Contents::<Program> { mut program, storages, extra_files } =
        match serde_json::from_slice(&reader.part(json_length)?) {
            Ok(contents) => contents,
            // Damage is the likelier cause, and the more useful one to name.
            Err(error) => return reader.finish().and(Err(ReadError::Invalid(error.to_string()))),
        };
    for count in storages {
        program.heap.storages.push(reader.part(count)?);
    }
    for (name, count) in extra_files {
        program.extra_files.insert(name, reader.part(count)?);
    }
    reader.finish()?;
    program.verify().map_err(|invalid| ReadError::Invalid(invalid.to_string()))?;
    Ok(program)
}

//! Opens a file by mapping it. Its pages are then in memory only while they are used, and processes share them.
#![allow(unsafe_code)]

use std::fs::File;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use bytes::Bytes;
use memmap2::Mmap;

use super::ReadError;
use super::read::read_shared;
use crate::Program;

static MAPS: Mutex<Vec<Weak<Mmap>>> = Mutex::new(Vec::new());

struct Owner(Arc<Mmap>);

impl AsRef<[u8]> for Owner {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// As [`read`](super::read), but the storages stay in the file.
///
/// While any of them lives, the file may be deleted or have another renamed over it, but must not be written to.
pub fn map(file: &File) -> Result<Program, ReadError> {
    // SAFETY: the user has asked for this, and is told not to write to the file.
    let map = Arc::new(unsafe { Mmap::map(file) }?);
    let program = read_shared(&Bytes::from_owner(Owner(map.clone())))?;
    release(&map, 0..map.len());
    let mut maps = MAPS.lock().unwrap_or_else(PoisonError::into_inner);
    maps.retain(|map| map.strong_count() > 0);
    maps.push(Arc::downgrade(&map));
    Ok(program)
}

/// If these addresses lie in a mapped file, gives their pages back. Reading them again brings them back.
pub fn release_pages(addresses: Range<usize>) {
    for map in MAPS.lock().unwrap_or_else(PoisonError::into_inner).iter().filter_map(Weak::upgrade) {
        let start = addresses.start.wrapping_sub(map.as_ptr().addr());
        if start < map.len() {
            release(&map, start..map.len().min(start + addresses.len()));
        }
    }
}

#[cfg(unix)]
fn release(map: &Mmap, bytes: Range<usize>) {
    // SAFETY: the map is a read-only one of a file, so its contents stay the same. If this fails, the pages stay too.
    _ = unsafe { map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, bytes.start, bytes.len()) };
}

#[cfg(not(unix))]
fn release(_: &Mmap, _: Range<usize>) {}

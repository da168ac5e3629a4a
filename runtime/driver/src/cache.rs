//! Compiled kernels on disk. A file that is missing, damaged or cannot be written only costs a compilation.

use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, fs, io};

use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::Result;

pub(crate) struct Cache(PathBuf);

impl Cache {
    pub fn of_user() -> Option<Cache> {
        let path = |variable| env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
        if let Some(folder) = path("UNJIT_CUDA_CACHE") {
            return (folder.as_os_str() != "off").then_some(Cache(folder));
        }
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(path("HOME")?.join(".cache")))?;
        Some(Cache(caches.join("unjit/cuda")))
    }

    /// `recipe` holds all that the image depends on.
    pub fn get(&self, recipe: &str, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        let name = format!("{:032x}", xxh3_128(recipe.as_bytes()));
        if let Ok(file) = fs::read(self.0.join(&name))
            && let Some((image, hash)) = file.split_last_chunk()
            && xxh3_64(image) == u64::from_le_bytes(*hash)
        {
            return Ok(image.to_vec());
        }
        let image = make()?;
        _ = self.store(&name, &image);
        Ok(image)
    }

    /// Other threads and processes see the whole file or none.
    fn store(&self, name: &str, image: &[u8]) -> io::Result<()> {
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        fs::create_dir_all(&self.0)?;
        let draft = self.0.join(format!("{name}.{}.{}", std::process::id(), DRAFTS.fetch_add(1, Relaxed)));
        let written = fs::write(&draft, [image, &xxh3_64(image).to_le_bytes()].concat());
        written.and_then(|()| fs::rename(&draft, self.0.join(name))).inspect_err(|_| _ = fs::remove_file(&draft))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_made_once_unless_its_file_is_damaged() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache(folder.path().join("new"));
        let get = |recipe, image: &[u8]| cache.get(recipe, || Ok(image.to_vec())).unwrap();
        assert_eq!([get("a", b"first"), get("a", b"again"), get("b", b"other")], [b"first", b"first", b"other"]);
        for file in fs::read_dir(&cache.0).unwrap() {
            let path = file.unwrap().path();
            fs::write(&path, &fs::read(&path).unwrap()[1..]).unwrap();
        }
        assert_eq!([get("a", b"fresh"), get("a", b"again")], [b"fresh", b"fresh"]);
    }

    #[test]
    fn a_folder_that_cannot_be_made_is_no_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(Cache(file.path().join("inside")).get("a", || Ok(vec![1])).unwrap(), [1]);
    }
}

//! NumPy's `.npz` format: a zip archive of `.npy` files.

use std::io::{Cursor, Read, Write};

use anyhow::{Context, Result, ensure};
use unjit::{Tensor, Value};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::npy;

/// Each member's name and contents. Reading checks their CRCs.
pub fn members(file: &[u8]) -> Result<Vec<(String, Vec<u8>)>> {
    let mut archive = ZipArchive::new(Cursor::new(file)).context("it is not an .npz file, or is cut short")?;
    // Deflate itself shrinks by no more than this; only members that overlap unpack to more.
    let mut allowance = (file.len() as u64).saturating_mul(1032);
    let mut members = Vec::new();
    for index in 0..archive.len() {
        let (mut member, mut bytes) = (archive.by_index(index).context("it is damaged")?, Vec::new());
        let name = String::from_utf8_lossy(member.name_raw()).into_owned();
        (&mut member).take(allowance).read_to_end(&mut bytes).with_context(|| format!("{name:?} is damaged"))?;
        allowance -= bytes.len() as u64;
        ensure!(allowance > 0, "it unpacks to more than an archive of its size can");
        members.push((name, bytes));
    }
    Ok(members)
}

pub fn arrays(members: Vec<(String, Vec<u8>)>) -> Result<Vec<(String, Tensor<'static>)>> {
    let array = |(name, bytes): (String, Vec<u8>)| {
        let tensor = npy::read(&bytes).with_context(|| format!("its entry {name:?}"))?;
        Ok((name.strip_suffix(".npy").unwrap_or(&name).to_owned(), tensor))
    };
    members.into_iter().map(array).collect()
}

pub fn write(leaves: &[(String, Value)]) -> Result<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, leaf) in leaves {
        let Some(bytes) = npy::write(leaf)? else { continue };
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        archive.start_file(format!("{name}.npy"), options.large_file(bytes.len() >= u32::MAX as usize))?;
        archive.write_all(&bytes)?;
    }
    Ok(archive.finish()?.into_inner())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mutated_archive_gives_an_error_or_the_same_elements() {
        let elements = [1.5f32, -2.0, 3.25];
        let file = write(&[("x".into(), Tensor::from_slice(&elements, &[3]).unwrap().into())]).unwrap();
        let (mut random, mut refused) = (fastrand::Rng::with_seed(0), 0);
        for _ in 0..10_000 {
            let mut mutated = file.clone();
            for _ in 0..random.usize(1..3) {
                mutated[random.usize(..file.len())] ^= 1 << random.u8(..8);
            }
            match members(&mutated).and_then(arrays) {
                Ok(arrays) => arrays.iter().for_each(|(_, x)| assert_eq!(x.as_slice::<f32>().unwrap(), elements)),
                Err(_) => refused += 1,
            }
        }
        assert!(refused > 5_000, "only {refused} were refused");
    }
}

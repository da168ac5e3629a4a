//! A matrix as a grey picture.

use std::io::Write;

use anyhow::{Context, Result};
use flate2::write::ZlibEncoder;
use flate2::{Compression, Crc};

/// The least finite element is black and the largest is white. Row 0 is at the bottom, as a spectrogram's lowest bin is.
pub fn write(elements: &[f32], rows: usize) -> Result<Vec<u8>> {
    let side = |side: usize| i32::try_from(side).ok().filter(|&side| side > 0).map(i32::to_be_bytes);
    let columns = elements.len() / rows.max(1);
    let (width, height) = side(columns).zip(side(rows)).context("a picture needs 1 to 2^31 rows and columns")?;
    let finite = || elements.iter().filter(|element| element.is_finite()).map(|&element| f64::from(element));
    let (low, high) = (finite().reduce(f64::min).unwrap_or(0.0), finite().reduce(f64::max).unwrap_or(0.0));
    let grey = |element: &f32| ((f64::from(*element) - low) / (high - low) * 255.0).round() as u8;

    let mut pixels = ZlibEncoder::new(Vec::new(), Compression::default());
    for row in elements.chunks(columns).rev() {
        // Each row starts with its filter, and 0 is none.
        pixels.write_all(&[0].into_iter().chain(row.iter().map(grey)).collect::<Vec<_>>())?;
    }
    let mut file = b"\x89PNG\r\n\x1a\n".to_vec();
    // 8 bits of grey, with no interlacing.
    chunk(&mut file, b"IHDR", &[&width[..], &height, &[8, 0, 0, 0, 0]].concat());
    pixels.finish()?.chunks(1 << 20).for_each(|part| chunk(&mut file, b"IDAT", part));
    chunk(&mut file, b"IEND", &[]);
    Ok(file)
}

fn chunk(file: &mut Vec<u8>, name: &[u8; 4], body: &[u8]) {
    let mut crc = Crc::new();
    crc.update(name);
    crc.update(body);
    file.extend([&(body.len() as u32).to_be_bytes(), name, body, &crc.sum().to_be_bytes()].concat());
}

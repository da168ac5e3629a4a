//! PNG and JPEG files.

use std::io::Cursor;

use anyhow::{Context, Result};
use image::{DynamicImage, GrayImage, ImageDecoder, ImageFormat, ImageReader};
use unjit::{DType, Tensor};

use crate::leaves::is_integral;

/// The tensor that a picture is to become.
pub struct Form {
    /// 1 for grey, 4 for colour with alpha, and otherwise colour. By default the picture's own, without alpha.
    pub channels: Option<usize>,
    pub has_batch: bool,
    /// Floats lie between 0 and 1, and integers between 0 and 255.
    pub dtype: DType,
}

/// `[1, channels, height, width]`, turned upright as the file says.
pub fn read(file: &[u8], form: Form) -> Result<Tensor<'static>> {
    let mut decoder = ImageReader::new(Cursor::new(file)).with_guessed_format()?.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    let (channels, pixels) = match form.channels.unwrap_or(if picture.color().has_color() { 3 } else { 1 }) {
        1 => (1, picture.to_luma32f().into_raw()),
        4 => (4, picture.to_rgba32f().into_raw()),
        _ => (3, picture.to_rgb32f().into_raw()),
    };
    let level = |share: &f32| if is_integral(form.dtype) { (share * 255.0).round() } else { *share };
    let planes = (0..channels).flat_map(|channel| pixels.iter().skip(channel).step_by(channels).map(level)).collect();
    let shape = [1, channels, picture.height() as usize, picture.width() as usize];
    Ok(Tensor::from_vec(planes, &shape[usize::from(!form.has_batch)..])?.to_dtype(form.dtype)?)
}

/// A matrix as a grey PNG. The least finite element is black and the largest is white. Row 0 is at the bottom, as a
/// spectrogram's lowest bin is.
pub fn write(elements: &[f32], rows: usize) -> Result<Vec<u8>> {
    let side = |side: usize| u32::try_from(side).ok().filter(|&side| side > 0);
    let columns = elements.len() / rows.max(1);
    let (width, height) = side(columns).zip(side(rows)).context("a picture needs 1 to 2^32 rows and columns")?;
    let finite = || elements.iter().filter(|element| element.is_finite()).map(|&element| f64::from(element));
    let (low, high) = (finite().reduce(f64::min).unwrap_or(0.0), finite().reduce(f64::max).unwrap_or(0.0));
    let grey = |element: &f32| ((f64::from(*element) - low) / (high - low) * 255.0).round() as u8;
    let pixels = elements.chunks(columns).rev().flatten().map(grey).collect();
    let mut file = Cursor::new(Vec::new());
    GrayImage::from_raw(width, height, pixels)
        .context("the matrix has too few elements")?
        .write_to(&mut file, ImageFormat::Png)?;
    Ok(file.into_inner())
}

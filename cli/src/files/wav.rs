//! WAV files, as `[channels, samples]` between -1 and 1.

use anyhow::{Context, Result, bail, ensure};
use unjit::Tensor;

const INTEGER: u16 = 1;
const FLOAT: u16 = 3;
/// The real format starts the identifier at the end of a longer header.
const EXTENSIBLE: u16 = 0xFFFE;

/// What the `fmt ` chunk says.
pub struct Format {
    encoding: u16,
    channels: usize,
    pub sample_rate: u32,
    /// The bytes of one sample. A sample with fewer bits has them at the top.
    width: usize,
}

/// The body of the first chunk with this name. One that runs past the end is cut: a piped file cannot state its length.
fn chunk<'a>(file: &'a [u8], name: &str) -> Result<(&'a [u8], u32)> {
    ensure!(file.starts_with(b"RIFF") && file.get(8..12) == Some(b"WAVE"), "it is not a WAV file");
    let mut rest = &file[12..];
    while let Some((header, body)) = rest.split_first_chunk::<8>() {
        let stated = u32::from_le_bytes([header[4], header[5], header[6], header[7]]);
        let len = body.len().min(stated as usize);
        if header.starts_with(name.as_bytes()) {
            return Ok((&body[..len], stated));
        }
        rest = body.get(len.next_multiple_of(2)..).unwrap_or_default();
    }
    bail!("it has no `{}` chunk", name.trim_end())
}

pub fn format(file: &[u8]) -> Result<Format> {
    let (header, _) = chunk(file, "fmt ")?;
    let word = |at: usize| {
        header.get(at..at + 2).map(|bytes| u16::from_le_bytes([bytes[0], bytes[1]])).context("its header is cut short")
    };
    let (channels, frame) = (usize::from(word(2)?), usize::from(word(12)?));
    ensure!(channels > 0 && frame % channels == 0, "its {channels} channels do not fit frames of {frame} bytes");
    Ok(Format {
        encoding: word(if word(0)? == EXTENSIBLE { 24 } else { 0 })?,
        channels,
        sample_rate: u32::from(word(4)?) | u32::from(word(6)?) << 16,
        width: frame / channels,
    })
}

pub fn read(file: &[u8], wants_vector: bool) -> Result<Tensor<'static>> {
    /// Streaming writers state the length as about 2^31 or 2^32 bytes.
    const LEAST_UNKNOWN_LENGTH: u32 = 0x7FFF_0000;
    let (Format { encoding, channels, width, .. }, (data, stated)) = (format(file)?, chunk(file, "data")?);
    ensure!(data.len() == stated as usize || stated >= LEAST_UNKNOWN_LENGTH, "its samples are cut short");
    let samples = match (encoding, width) {
        (INTEGER, 1) => by_channel(data, channels, |[byte]| (f32::from(byte) - 128.0) / 128.0),
        (INTEGER, 2) => by_channel(data, channels, |[a, b]| fraction([0, 0, a, b])),
        (INTEGER, 3) => by_channel(data, channels, |[a, b, c]| fraction([0, a, b, c])),
        (INTEGER, 4) => by_channel(data, channels, fraction),
        (FLOAT, 4) => by_channel(data, channels, f32::from_le_bytes),
        (FLOAT, 8) => by_channel(data, channels, |bytes| f64::from_le_bytes(bytes) as f32),
        _ => bail!(
            "it has encoding {encoding} with {}-bit samples; convert it to integers of 8 to 32 bits, or to floats",
            8 * width
        ),
    };
    let shape = [channels, samples.len() / channels];
    Ok(Tensor::from_vec(samples, &shape[usize::from(wants_vector && channels == 1)..])?)
}

fn fraction(bytes: [u8; 4]) -> f32 {
    i32::from_le_bytes(bytes) as f32 / -(i32::MIN as f32)
}

fn by_channel<const WIDTH: usize>(data: &[u8], channels: usize, decode: impl Fn([u8; WIDTH]) -> f32) -> Vec<f32> {
    let (frames, decode) = (data.as_chunks().0.chunks_exact(channels), &decode);
    (0..channels).flat_map(|channel| frames.clone().map(move |frame| decode(frame[channel]))).collect()
}

/// Writes float32, so nothing is rounded or clipped. `samples` holds one channel after another.
pub fn write(samples: &[f32], channels: usize, sample_rate: u32) -> Result<Vec<u8>> {
    const HEADER: usize = 58;
    let frame = u16::try_from(channels * size_of::<f32>()).ok().filter(|&frame| frame > 0);
    let frame =
        frame.with_context(|| format!("a WAV file cannot have {channels} channels; give [channels, samples]"))?;
    let total = u32::try_from(HEADER + size_of_val(samples)).context("a WAV file holds 4 GB at most; write .npy")?;
    let (data, frames) = (total - HEADER as u32, samples.len() / channels);
    let pair = |low: u16, high: u16| (u32::from(low) | u32::from(high) << 16).to_le_bytes();
    let bytes_per_second = sample_rate.saturating_mul(frame.into());

    let mut file = Vec::with_capacity(total as usize);
    file.extend([*b"RIFF", (total - 8).to_le_bytes(), *b"WAVE", *b"fmt ", 18u32.to_le_bytes()].as_flattened());
    file.extend(
        [pair(FLOAT, channels as u16), sample_rate.to_le_bytes(), bytes_per_second.to_le_bytes()].as_flattened(),
    );
    // Formats other than integers state the length of their extension, and their count of frames.
    file.extend(pair(frame, 32).into_iter().chain([0, 0]));
    file.extend(
        [*b"fact", 4u32.to_le_bytes(), (frames as u32).to_le_bytes(), *b"data", data.to_le_bytes()].as_flattened(),
    );
    file.extend(
        (0..frames).flat_map(|at| samples[at..].iter().step_by(frames)).flat_map(|sample| sample.to_le_bytes()),
    );
    Ok(file)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn odd_chunks_and_unknown_lengths_are_read() {
        let plain = write(&[0.5, -0.25], 1, 8000).unwrap();
        let file = [&plain[..12], b"LIST\x03\0\0\0abc\0", &plain[12..54], &[0xFF; 4], &plain[58..]].concat();
        assert_eq!(read(&file, false).unwrap().as_slice::<f32>().unwrap(), [0.5, -0.25]);
        assert!(read(&plain[..plain.len() - 1], false).unwrap_err().to_string().contains("cut short"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn samples_survive_and_damage_never_panics(channels in 1..5usize, frames in 0..9usize, at in 0..58usize, byte: u8) {
            let samples: Vec<_> = (0..channels * frames).map(|index| index as f32).collect();
            let mut file = write(&samples, channels, 96000).unwrap();
            let tensor = read(&file, false).unwrap();
            prop_assert_eq!((tensor.shape(), tensor.as_slice().unwrap()), (&[channels, frames][..], &samples[..]));
            prop_assert_eq!(format(&file).unwrap().sample_rate, 96000);
            file[at] = byte;
            prop_assert!(read(&file, false).map_or(0, |tensor| tensor.shape().iter().product()) <= file.len());
        }
    }
}

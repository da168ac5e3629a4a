//! WAV files, as `[channels, samples]` between -1 and 1.

use std::io::Cursor;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use unjit::Tensor;
use waveadapter::{SampleFormat, WavParams, WavReader, WavSpec, WavWriter};

fn header(file: &[u8]) -> Result<WavParams> {
    Ok(WavReader::new(Cursor::new(file)).context("it is not a WAV file, or is damaged")?.params().clone())
}

pub fn sample_rate(file: &[u8]) -> Result<u32> {
    Ok(header(file)?.fmt.sample_rate)
}

/// Whether these bytes are whole chunks with names, and so are no samples.
fn are_chunks(mut rest: &[u8]) -> bool {
    while let Some(([name @ .., a, b, c, d], body)) = rest.split_first_chunk::<8>() {
        let len = u32::from_le_bytes([*a, *b, *c, *d]) as usize;
        if len > body.len() || !name.iter().all(|letter| (b' '..=b'~').contains(letter)) {
            return false;
        }
        rest = body.get(len.next_multiple_of(2)..).unwrap_or_default();
    }
    rest.is_empty()
}

/// The file again with a plain header, if its writer never stated its length or gave its encoding an unusual identifier.
fn mended(file: &[u8]) -> Result<Option<Vec<u8>>> {
    /// A writer to a pipe states the length as about 2^31 or 2^32 bytes.
    const UNKNOWN_LENGTHS: RangeInclusive<u64> = 0x7FFF_0000..=0xFFFF_FFFF;
    const EXTENSIBLE: u16 = 0xFFFE;
    let mut header = header(file)?;
    let is_unusual = header.sample_format().is_none();
    // The identifier starts with the plain encoding, also in ambisonic files.
    if let (true, Some(&[_, _, _, _, _, _, low, high, ..])) =
        (is_unusual && header.fmt.format_code == EXTENSIBLE, header.fmt.extension.as_deref())
    {
        (header.fmt.format_code, header.fmt.extension) = (u16::from_le_bytes([low, high]), None);
    }
    let rest = file.get(header.data_offset as usize..).unwrap_or_default();
    let data = match rest.get(..usize::try_from(header.data_length).unwrap_or(usize::MAX)) {
        // A recorder that was never closed leaves the length at 0.
        Some([]) if !are_chunks(rest) => rest,
        Some(data) if is_unusual => data,
        Some(_) => return Ok(None),
        None if UNKNOWN_LENGTHS.contains(&header.data_length) => rest,
        None => bail!("its samples are cut short"),
    };
    let whole_frames = &data[..data.len() - data.len().checked_rem(header.frame_bytes()).unwrap_or(0)];
    let mut file = Cursor::new(Vec::new());
    let mut writer = WavWriter::builder(header.fmt)?.open(&mut file)?;
    writer.write_raw_interleaved(whole_frames)?;
    writer.finalize()?;
    Ok(Some(file.into_inner()))
}

pub fn read(file: &[u8], wants_vector: bool) -> Result<Tensor<'static>> {
    let mended = mended(file)?;
    let mut reader = WavReader::new(Cursor::new(mended.as_deref().unwrap_or(file)))?;
    let (channels, format) = (reader.channels(), &reader.params().fmt);
    ensure!(
        reader.sample_format().is_some(),
        "it has encoding {} with {}-bit samples; convert it to integers of 8 to 32 bits, or to floats",
        format.format_code,
        format.bits_per_sample
    );
    let frames = reader.read_all_to_float::<f32>()?.take_data();
    let samples = (0..channels).flat_map(|channel| frames.iter().skip(channel).step_by(channels).copied()).collect();
    let shape = [channels, frames.len() / channels];
    Ok(Tensor::from_vec(samples, &shape[usize::from(wants_vector && channels == 1)..])?)
}

/// Writes float32, so nothing is rounded or clipped. `samples` holds one channel after another.
pub fn write(samples: &[f32], channels: usize, sample_rate: u32) -> Result<Vec<u8>> {
    let frame = u16::try_from(channels * size_of::<f32>()).ok().filter(|&frame| frame > 0);
    let frame =
        frame.with_context(|| format!("a WAV file cannot have {channels} channels; give [channels, samples]"))?;
    ensure!(sample_rate.checked_mul(frame.into()).is_some(), "a WAV file cannot have a rate of {sample_rate}");
    ensure!(size_of_val(samples) < u32::MAX as usize - 100, "a WAV file holds 4 GB at most; write .npy");
    let (mut file, frames) = (Cursor::new(Vec::new()), samples.len() / channels);
    let interleaved = (0..frames).flat_map(|at| samples[at..].iter().step_by(frames));
    let mut writer = WavWriter::new(&mut file, WavSpec::new(channels, sample_rate as usize, SampleFormat::F32))?;
    writer.write_raw_interleaved(&interleaved.flat_map(|sample| sample.to_le_bytes()).collect::<Vec<_>>())?;
    writer.finalize()?;
    Ok(file.into_inner())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn odd_chunks_and_unknown_lengths_are_read() {
        let plain = write(&[0.5, -0.25], 1, 8000).unwrap();
        let (header, samples) = (&plain[12..plain.len() - 12], &plain[plain.len() - 8..]);
        let list = b"LIST\x03\0\0\0abc\0";
        let long_lengths =
            [&b"RF64\xFF\xFF\xFF\xFFWAVEds64\x1C\0\0\0"[..], &[0; 8], &8u64.to_le_bytes(), &[0; 12]].concat();
        let files = [
            [&plain[..12], list, header, &[0xFF; 4], samples].concat(),
            [&plain[..12], header, &[0; 4], samples].concat(),
            [&long_lengths, header, &[0xFF; 4], samples, list].concat(),
        ];
        for file in files {
            assert_eq!(read(&file, false).unwrap().as_slice::<f32>().unwrap(), [0.5, -0.25]);
        }
        assert_eq!(read(&[&plain[..12], header, &[0; 4], list].concat(), false).unwrap().shape(), [1, 0]);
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
            prop_assert_eq!(sample_rate(&file).unwrap(), 96000);
            file[at] = byte;
            prop_assert!(read(&file, false).map_or(0, |tensor| tensor.shape().iter().product()) <= file.len());
        }
    }
}

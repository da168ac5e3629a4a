//! Seeded fuzzing. `PROPTEST_CASES` makes the runs longer.

use proptest::prelude::*;
use proptest::sample::Index;

use super::*;
use crate::convert::convert;

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let whole = sample().zipped();
    assert!((0..whole.len()).step_by(7).all(|length| load_bytes(&whole[..length]).is_err()));
}

#[test]
fn a_member_that_claims_to_be_huge_is_refused_before_it_is_unpacked() {
    let mut bytes = sample().zipped_with(SimpleFileOptions::default().compression_method(CompressionMethod::Deflated));
    // The unpacked size of the first member, in its own header and in the table of contents.
    let table = bytes.windows(4).position(|magic| magic == b"PK\x01\x02").unwrap();
    for size in [22, table + 24] {
        bytes[size..size + 4].copy_from_slice(&(1u32 << 31).to_le_bytes());
    }
    let message = load_bytes(&bytes).unwrap_err().to_string();
    assert!(message.contains("unpacks to more than"), "{message}");
}

/// Words, and single bytes between them.
fn pieces(bytes: &[u8]) -> Vec<&[u8]> {
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    bytes.chunk_by(|a, b| is_in_word(a) && is_in_word(b)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_flipped_bit_is_refused_or_changes_nothing(place: Index, bit in 0..8) {
        let mut bytes = sample().zipped();
        *place.get_mut(&mut bytes) ^= 1u8 << bit;
        if let Ok(module) = load_bytes(&bytes) {
            prop_assert_eq!(module, sample().load().unwrap());
        }
    }

    /// These changes have right checksums, so they reach the parsers and the converter.
    #[test]
    fn a_changed_record_is_refused_or_is_a_model(
        name in prop::sample::select(&["code/__torch__.py", "code/__torch__.py", "data.pkl", "code/__torch__.py.debug_pkl"][..]),
        edits in prop::collection::vec((any::<Index>(), any::<Index>(), 0..4, any::<[u8; 1]>()), 1..3),
    ) {
        let records = sample();
        let mut changed = pieces(&records.0.iter().find(|(record, _)| record == name).unwrap().1);
        for (place, source, kind, noise) in &edits {
            let (place, copied) = (place.index(changed.len()), *source.get(&changed));
            match kind {
                0 => changed[place] = &[],
                1 => changed[place] = noise,
                2 => changed[place] = copied,
                _ => changed.insert(place, copied),
            }
        }
        match records.clone().with(name, changed.concat()).load() {
            Ok(module) => drop(convert(module, &[])),
            Err(error) => prop_assert!(!name.ends_with("debug_pkl"), "bad source ranges cost only the lines: {error}"),
        }
    }
}

//! JSON as Python writes it.

use serde::de::DeserializeOwned;

use crate::load::error::{Result, damaged};

/// `what` names the text in an error.
pub fn from_json<T: DeserializeOwned>(json: &[u8], what: &str) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| damaged(format!("{what} cannot be read: {:.200}", error.to_string())))
}

/// Makes a string of each float, as torch does of those that JSON lacks. `serde_json` may misread a float's last bit.
pub fn with_floats_quoted(json: &[u8]) -> Vec<u8> {
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    let (mut quoted, mut in_string, mut is_escaped) = (Vec::with_capacity(json.len()), false, false);
    for piece in json.chunk_by(|a, b| is_in_word(a) && is_in_word(b)) {
        let is_number = matches!(piece, [b'-' | b'0'..=b'9', ..] | b"Infinity" | b"NaN");
        if !in_string && is_number && piece.iter().any(|byte| !matches!(byte, b'-' | b'0'..=b'9')) {
            quoted.extend([b"\"", piece, b"\""].concat());
        } else {
            quoted.extend_from_slice(piece);
        }
        in_string ^= piece == b"\"" && !is_escaped;
        is_escaped = piece == b"\\" && !is_escaped;
    }
    quoted
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn floats_keep_every_bit_and_nothing_else_changes(text in r#"[\\" 1.e-]{0,12}"#, int: i64, float: f64) {
            let json = serde_json::to_vec(&(&text, int, float, true)).unwrap();
            let read: (String, i64, String, bool) = from_json(&with_floats_quoted(&json), "it").unwrap();
            prop_assert_eq!((read.0, read.1, read.2.parse().map(f64::to_bits)), (text, int, Ok(float.to_bits())));
        }
    }
}

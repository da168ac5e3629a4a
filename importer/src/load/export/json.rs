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

//! The methods of `str`. As in TorchScript, positions count bytes, and only ASCII letters have a case.

use std::sync::Arc;

use super::container::{check_length, text_of};
use crate::{FromValue, Result, Value};

fn is_space(letter: char) -> bool {
    letter.is_ascii_whitespace() || letter == '\x0b'
}

fn argument<'a, T: FromValue<'a>>(arguments: &'a [Value], index: usize) -> Result<T> {
    arguments.get(index).unwrap_or(&Value::None).get()
}

pub(super) fn apply(name: &str, text: &str, arguments: &[Value]) -> Result<Value> {
    let all = |test: fn(char) -> bool| Value::Bool(!text.is_empty() && text.chars().all(test));
    let has = |test: fn(&char) -> bool| text.chars().any(|letter| test(&letter));
    let other = || argument::<&str>(arguments, 0);
    Ok(match name {
        "upper" => text.to_ascii_uppercase().into(),
        "lower" => text.to_ascii_lowercase().into(),
        "swapcase" => recase(text, |_, letter| letter.is_ascii_lowercase()).into(),
        "capitalize" => recase(text, |before, _| before.is_none()).into(),
        "title" => title(text).into(),
        "isupper" => (has(char::is_ascii_uppercase) && !has(char::is_ascii_lowercase)).into(),
        "islower" => (has(char::is_ascii_lowercase) && !has(char::is_ascii_uppercase)).into(),
        "istitle" => (has(char::is_ascii_alphabetic) && title(text) == text).into(),
        "isdigit" | "isdecimal" | "isnumeric" => all(|letter| letter.is_ascii_digit()),
        "isalpha" => all(|letter| letter.is_ascii_alphabetic()),
        "isalnum" => all(|letter| letter.is_ascii_alphanumeric()),
        "isspace" => all(is_space),
        "isprintable" => text.chars().all(|letter| letter.is_ascii_graphic() || letter == ' ').into(),
        "strip" | "lstrip" | "rstrip" => {
            let (letters, mut text) = (other()?, text);
            if name != "rstrip" {
                text = text.trim_start_matches(|letter| letters.contains(letter));
            }
            if name != "lstrip" {
                text = text.trim_end_matches(|letter| letters.contains(letter));
            }
            text.into()
        }
        "startswith" | "endswith" | "find" | "rfind" | "index" | "rindex" | "count" => {
            search(name, text.as_bytes(), other()?.as_bytes(), argument(arguments, 1)?, argument(arguments, 2)?)?
        }
        "replace" => {
            let (new, most): (&str, i64) = (argument(arguments, 1)?, argument(arguments, 2)?);
            let count = text.matches(other()?).take(most as usize).count();
            check_length(count.saturating_mul(new.len()))?;
            text.replacen(other()?, new, count).into()
        }
        "split" | "rsplit" => split(name == "rsplit", text, argument(arguments, 0)?, argument(arguments, 1)?)?,
        "splitlines" if argument(arguments, 0)? => Value::list(text.split_inclusive('\n')),
        "splitlines" => Value::list(text.lines()),
        "partition" => text
            .split_once(other()?)
            .map_or((text, "", ""), |(a, b)| (a, &text[a.len()..text.len() - b.len()], b))
            .into(),
        "rpartition" => text
            .rsplit_once(other()?)
            .map_or(("", "", text), |(a, b)| (a, &text[a.len()..text.len() - b.len()], b))
            .into(),
        "join" => {
            let parts: Vec<Arc<str>> = argument(arguments, 0)?;
            check_length(parts.iter().map(|part| part.len() + text.len()).sum())?;
            parts.join(text).into()
        }
        "center" | "ljust" | "rjust" | "zfill" => {
            let width = argument::<i64>(arguments, 0)?.max(0) as usize;
            let fill = if name == "zfill" { "0" } else { argument(arguments, 1)? };
            ensure!(fill.len() == 1, "the fill must be one character, not {fill:?}");
            check_length(width)?;
            let missing = width.saturating_sub(text.len());
            let left = match name {
                "ljust" => 0,
                "center" => missing / 2 + (missing & width & 1),
                _ => missing,
            };
            text_of([fill.repeat(left), text.to_owned(), fill.repeat(missing - left)].concat().into_bytes())?
        }
        _ => unsupported!("str.{name}"),
    })
}

/// Makes each letter upper case where `upper(the letter before it, the letter)` says so, and lower case elsewhere.
fn recase(text: &str, upper: impl Fn(Option<char>, char) -> bool) -> String {
    let before = std::iter::once(None).chain(text.chars().map(Some));
    let change = |(before, letter): (_, char)| {
        if upper(before, letter) { letter.to_ascii_uppercase() } else { letter.to_ascii_lowercase() }
    };
    before.zip(text.chars()).map(change).collect()
}

fn title(text: &str) -> String {
    recase(text, |before, _| !before.is_some_and(|before| before.is_ascii_alphabetic()))
}

/// TorchScript's default `end` is -1, and it counts a negative one from just past the end.
fn search(name: &str, text: &[u8], wanted: &[u8], start: i64, end: i64) -> Result<Value> {
    let length = text.len() as i64;
    let start = (if start < 0 { start + length } else { start }).clamp(0, length) as usize;
    let end = (if end < 0 { end + length + 1 } else { end }).clamp(start as i64, length) as usize;
    let part = &text[start..end];
    let mut places = (0..=part.len()).filter(|&at| part[at..].starts_with(wanted));
    let found = match name {
        "startswith" => return Ok(part.starts_with(wanted).into()),
        "endswith" => return Ok(part.ends_with(wanted).into()),
        "count" => {
            let mut free = 0;
            let apart = |at: &usize| (*at >= free).then(|| free = at + wanted.len()).is_some();
            return Ok(places.filter(apart).count().into());
        }
        "find" | "index" => places.next(),
        _ => places.next_back(),
    };
    ensure!(found.is_some() || name.ends_with("find"), "ValueError: substring not found");
    Ok(found.map_or(Value::Int(-1), |at| (start + at).into()))
}

fn split(from_right: bool, text: &str, separator: Option<&str>, most: i64) -> Result<Value> {
    let pieces = usize::try_from(most).map_or(usize::MAX, |most| most + 1);
    Ok(match separator {
        Some("") => bail!("ValueError: empty separator"),
        Some(separator) if from_right => {
            Value::list(text.rsplitn(pieces, separator).collect::<Vec<_>>().into_iter().rev())
        }
        Some(separator) => Value::list(text.splitn(pieces, separator)),
        // TorchScript ignores the limit when it splits at white space.
        None => Value::list(text.split(is_space).filter(|piece| !piece.is_empty())),
    })
}

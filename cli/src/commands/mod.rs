pub mod bench;
pub mod check;
pub mod convert;
pub mod inspect;
pub mod run;

/// A size in decimal units, as `46.8 MB`.
fn bytes(count: u64) -> String {
    match count {
        0..1_000 => format!("{count} bytes"),
        1_000..1_000_000 => format!("{:.1} kB", count as f64 / 1e3),
        _ => format!("{:.1} MB", count as f64 / 1e6),
    }
}

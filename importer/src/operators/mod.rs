//! The operator table: a file for each family, a row for each overload.

mod gradient;
#[cfg(test)]
mod page;
mod table;

use std::sync::LazyLock;

pub use table::{Converter, Table};
pub(crate) use table::{Lookup, Variant};

use crate::schema::{Schema, catalog};

macro_rules! families {
    ($($family:ident,)*) => {
        pub(crate) static BUILT_IN: LazyLock<Table> = LazyLock::new(|| {
            let mut table = Table::default();
            $($family::register(&mut table);)*
            table
        });
    };
}

mod alignment;
mod arranging;
mod attention;
mod backward;
mod containers;
mod cudnn;
mod dense;
mod dropout;
mod elementwise;
mod exported;
mod factories;
mod histograms;
mod indexing;
mod integer_weights;
mod language;
mod linalg;
mod losses;
mod norm;
mod numbers;
mod pooling;
mod products;
mod quantized;
pub(crate) mod quantized_layers;
mod random;
mod reductions;
mod resampling;
mod rnn;
mod segments;
mod sorting;
pub(crate) mod sparse;
mod special;
mod spectral;
mod statistics;
mod strings;
mod tensors;
mod views;

families! {
    attention,
    alignment,
    arranging,
    backward,
    containers,
    cudnn,
    dense,
    dropout,
    elementwise,
    exported,
    factories,
    gradient,
    histograms,
    indexing,
    integer_weights,
    language,
    linalg,
    losses,
    norm,
    numbers,
    pooling,
    products,
    quantized,
    quantized_layers,
    random,
    reductions,
    resampling,
    rnn,
    segments,
    sorting,
    sparse,
    special,
    spectral,
    statistics,
    strings,
    tensors,
    views,
}

/// Every overload that unjit converts, in the order of their names.
pub fn supported() -> Vec<&'static Schema> {
    let mut names: Vec<_> = catalog::names().collect();
    names.sort_unstable();
    names.into_iter().flat_map(catalog::overloads).filter(|schema| BUILT_IN.lookup(schema).is_some()).collect()
}

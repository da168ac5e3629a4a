//! The schemas of every operator that a model for inference can hold, whether unjit runs it or not.
//!
//! `scripts/make-schemas` writes `catalog.txt`. `retired.txt` has the operators that libtorch has dropped, and
//! `exported.txt` those that only `torch.export` makes.

use std::sync::{LazyLock, OnceLock};

use rustc_hash::FxHashMap;

use super::Schema;

pub(crate) const RETIRED: &str = include_str!("retired.txt");

#[derive(Default)]
struct Entry {
    lines: Vec<&'static str>,
    parsed: OnceLock<Vec<Schema>>,
}

static ENTRIES: LazyLock<FxHashMap<&str, Entry>> = LazyLock::new(|| {
    let mut entries = FxHashMap::<_, Entry>::default();
    for line in include_str!("catalog.txt").lines().chain(RETIRED.lines()).chain(include_str!("exported.txt").lines()) {
        entries.entry(line.split(['.', '(']).next().unwrap_or(line)).or_default().lines.push(line);
    }
    entries
});

/// Every operator's name, in no order.
pub fn names() -> impl Iterator<Item = &'static str> {
    ENTRIES.keys().copied()
}

/// The overloads of an operator such as `aten::add`, in the order in which TorchScript's compiler tries them.
pub fn overloads(name: &str) -> &'static [Schema] {
    let Some(entry) = ENTRIES.get(name) else { return &[] };
    let parse = |line: &&str| Schema::parse(line).expect("a test parses the whole catalog");
    entry.parsed.get_or_init(|| entry.lines.iter().map(parse).collect())
}

/// One overload, by a name such as `aten::add.Tensor` or `aten::relu`.
pub fn find(full_name: &str) -> Option<&'static Schema> {
    let (name, overload) = full_name.split_once('.').unwrap_or((full_name, ""));
    overloads(name).iter().find(|schema| schema.overload == overload)
}

#[cfg(test)]
mod tests {
    use unjit_graph::{Float, Literal, Type};

    use super::*;

    #[test]
    fn every_schema_parses_under_its_own_name() {
        for name in names() {
            assert!(overloads(name).iter().all(|schema| schema.name == name), "{name}");
        }
    }

    #[test]
    fn arguments_keep_their_marks() {
        let [.., alpha, out] = &find("aten::add.out").unwrap().arguments[..] else { panic!() };
        assert_eq!((&alpha.ty, &alpha.default, alpha.keyword_only), (&Type::Number, &Some(Literal::Int(1)), true));
        assert!(out.is_written && !alpha.is_written);

        let padding = &find("aten::max_pool2d").unwrap().arguments[3];
        assert_eq!(padding.fixed_length, Some(2));
        assert_eq!(padding.default, Some(Literal::Tuple(vec![Literal::Int(0); 2])));

        assert_eq!(find("aten::layer_norm").unwrap().arguments[4].default, Some(Literal::Float(Float(1e-5))));
        assert_eq!(find("aten::strip").unwrap().arguments[1].default, Some(Literal::Str(" \n\t\x0c\x0b".into())));
        assert!(find("aten::format").unwrap().is_vararg);
    }

    #[test]
    fn a_tuple_result_differs_from_two_results() {
        assert_eq!(find("aten::max.dim").unwrap().returns, [Type::Tensor, Type::Tensor]);
        let pair = Type::Tuple(vec![Type::Str, Type::Opaque("t".into())]);
        assert_eq!(find("aten::popitem.str").unwrap().returns, std::slice::from_ref(&pair));
        assert_eq!(find("aten::items.str").unwrap().returns, [Type::List(Box::new(pair))]);
    }

    #[test]
    fn a_bad_schema_is_an_error() {
        for text in ["", "a::b", "a::b(Tensor) -> Tensor", "a::b(Tensor x) ->", "a::b(int x=é) -> int", "b() -> ()"] {
            assert!(Schema::parse(text).is_err(), "{text}");
        }
        assert!(Schema::parse(&format!("a::b({}", "(".repeat(100_000))).is_err());
    }
}

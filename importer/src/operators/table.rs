//! From overloads to their converters.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use unjit_graph::{Float, Literal, Primitive, Type};

use crate::convert::{Builder, Var};
use crate::schema::{Argument, Schema, catalog};

/// It returns the operator's result: a tuple if the schema has several, and anything if it has none.
pub type Converter = dyn for<'b> Fn(&'b Builder<'b>) -> Var<'b> + Send + Sync;

enum Selector {
    Overload(String),
    Matching(fn(&Schema) -> bool),
}

#[derive(Default)]
pub struct Table {
    rows: FxHashMap<String, Vec<(Selector, Arc<Converter>)>>,
    /// Asked for what `rows` lacks.
    fallback: Option<&'static Table>,
}

/// How an overload relates to the one whose row converts it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Variant {
    Functional,
    InPlace,
    /// With this many `out=` arguments at its end.
    Out(usize),
}

pub(crate) struct Lookup<'a> {
    pub schema: &'a Schema,
    pub converter: &'a Converter,
    pub variant: Variant,
}

fn qualified(name: &str) -> String {
    if name.contains("::") { name.to_owned() } else { format!("aten::{name}") }
}

fn same(a: &Argument, b: &Argument) -> bool {
    a.name == b.name && a.ty == b.ty
}

fn parse_literal(text: &str) -> Option<Literal> {
    Some(match text {
        "None" => Literal::None,
        "True" | "False" => Literal::Bool(text == "True"),
        "[]" => Literal::Tuple(Vec::new()),
        _ if text.starts_with('\'') => Literal::Str(text.trim_matches('\'').to_owned()),
        _ if text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') => return None,
        _ => text.parse().map(Literal::Int).or_else(|_| text.parse().map(|value| Literal::Float(Float(value)))).ok()?,
    })
}

impl Table {
    /// An empty table whose rows will replace those of `base`.
    pub(crate) fn over(base: &'static Table) -> Table {
        Table { rows: FxHashMap::default(), fallback: Some(base) }
    }

    /// Adds overloads, named as in `"sum sum.dim_IntList add.{Tensor,Scalar} torchvision::nms"`.
    /// Their in-place and `out=` forms need no rows, unless they mean something else.
    pub fn row(
        &mut self,
        overloads: &str,
        converter: impl for<'b> Fn(&'b Builder<'b>) -> Var<'b> + Send + Sync + 'static,
    ) {
        self.add(overloads, Arc::new(converter));
    }

    pub(crate) fn add(&mut self, overloads: &str, converter: Arc<Converter>) {
        for word in overloads.split_whitespace() {
            let (name, overloads) = word.split_once('.').unwrap_or((word, ""));
            let rows = self.rows.entry(qualified(name)).or_default();
            for overload in overloads.trim_matches(['{', '}']).split(',') {
                rows.push((Selector::Overload(overload.to_owned()), converter.clone()));
            }
        }
    }

    /// Adds each overload of these operators that passes the test.
    pub fn rows_where(
        &mut self,
        names: &str,
        test: fn(&Schema) -> bool,
        converter: impl for<'b> Fn(&'b Builder<'b>) -> Var<'b> + Send + Sync + 'static,
    ) {
        let converter: Arc<Converter> = Arc::new(converter);
        for name in names.split_whitespace() {
            self.rows.entry(qualified(name)).or_default().push((Selector::Matching(test), converter.clone()));
        }
    }

    /// Adds overloads that are one primitive. Each word of `inputs` is a literal (`None True -1 0.5 [] 'text'`) or an
    /// argument's name; `a|b|None` takes the first that the overload has.
    pub fn direct(&mut self, overloads: &str, op: impl Into<Primitive>, inputs: &'static str) {
        let op = op.into();
        self.row(overloads, move |b| {
            let choose =
                |choice: &str| parse_literal(choice).map(|literal| b.constant(literal)).or_else(|| b.try_arg(choice));
            let input = |word: &str| word.split('|').find_map(choose).unwrap_or_else(|| b.arg(word));
            b.op(op, inputs.split_whitespace().map(input).collect::<Vec<_>>())
        });
    }

    fn own_row(&self, schema: &Schema) -> Option<&Converter> {
        let selects = |selector: &Selector| match selector {
            Selector::Overload(overload) => *overload == schema.overload,
            Selector::Matching(test) => test(schema),
        };
        let row = self.rows.get(&schema.name).and_then(|rows| rows.iter().find(|(selector, _)| selects(selector)));
        row.map(|(_, converter)| &**converter).or_else(|| self.fallback?.own_row(schema))
    }

    pub(crate) fn lookup<'a>(&'a self, schema: &'a Schema) -> Option<Lookup<'a>> {
        if let Some(converter) = self.own_row(schema) {
            return Some(Lookup { schema, converter, variant: Variant::Functional });
        }
        let is_target = |argument: &Argument| argument.is_written && argument.ty == Type::Tensor;
        let outs = schema.arguments.iter().rev().take_while(|a| is_target(a) && a.keyword_only).count();
        let arguments = &schema.arguments[..schema.arguments.len() - outs];
        let (name, variant) = match schema.name.split_once("::__i") {
            _ if outs > 0 => (schema.name.clone(), Variant::Out(outs)),
            _ if !arguments.first().is_some_and(is_target) => return None,
            Some((namespace, rest)) => (format!("{namespace}::__{rest}"), Variant::InPlace),
            None => (schema.name.strip_suffix('_')?.to_owned(), Variant::InPlace),
        };
        let fits = |functional: &&Schema| {
            let Variant::Out(outs) = variant else {
                let alike = |(a, b): (&Argument, &Argument)| a.ty == b.ty;
                return functional.arguments.len() == arguments.len()
                    && functional.arguments.iter().zip(arguments).all(alike);
            };
            let is_given = |wanted: &Argument| arguments.iter().any(|given| same(given, wanted));
            functional.returns == vec![Type::Tensor; outs]
                && arguments.iter().all(|given| functional.arguments.iter().any(|wanted| same(given, wanted)))
                && functional.arguments.iter().all(|wanted| is_given(wanted) || wanted.keyword_only)
        };
        let mut candidates = catalog::overloads(&name).iter().filter(fits);
        candidates.find_map(|schema| Some(Lookup { schema, converter: self.own_row(schema)?, variant }))
    }

    /// What is wrong with the rows' names: an overload that does not exist, or that two rows claim.
    #[cfg(test)]
    pub(crate) fn misnamed_rows(&self) -> Vec<String> {
        let mut faults = Vec::new();
        for (name, rows) in &self.rows {
            let mut claimed = Vec::new();
            for (selector, _) in rows {
                let (label, selected): (&str, Vec<_>) = match selector {
                    Selector::Overload(o) => {
                        (o, catalog::overloads(name).iter().filter(|s| s.overload == *o).collect())
                    }
                    Selector::Matching(test) => ("*", catalog::overloads(name).iter().filter(|s| test(s)).collect()),
                };
                if selected.is_empty() || selected.iter().any(|schema| claimed.contains(schema)) {
                    faults.push(format!("{name}.{label} is not in the catalog, or has two rows"));
                }
                claimed.extend(selected);
            }
        }
        faults
    }
}

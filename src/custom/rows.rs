//! Makes rows of the importer's operator table out of custom converters.

use std::sync::{Arc, OnceLock};

use unjit_graph::Type;
use unjit_importer::convert::{self, Converted, Var};
use unjit_importer::module::TorchModule;
use unjit_importer::operators;
use unjit_importer::schema::{Schema, catalog};

use super::{Builder, Converter, Operand, overloads};
use crate::error::file_error;
use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct Rows {
    rows: Vec<(Schema, Arc<operators::Converter>)>,
    /// A row cannot fail, so a converter's first error waits here.
    failure: Arc<OnceLock<Error>>,
}

impl Rows {
    pub fn new(converters: &[(String, Arc<Converter>)]) -> Result<Rows> {
        let mut rows = Rows::default();
        for (operator, converter) in converters {
            let (converter, failure) = (converter.clone(), rows.failure.clone());
            let row: Arc<operators::Converter> = Arc::new(move |b| {
                apply(b, &*converter).unwrap_or_else(|error| {
                    failure.get_or_init(|| error.within(format_args!("the converter of {}", b.schema.full_name())));
                    b.refuse(b.schema.full_name())
                })
            });
            rows.rows.push((schema_of(operator)?, row));
        }
        Ok(rows)
    }

    /// The schemas that a loader must be told of.
    pub fn new_schemas(&self) -> Vec<String> {
        let schemas = self.rows.iter().map(|(schema, _)| schema);
        schemas.filter(|schema| catalog::find(&schema.full_name()).is_none()).map(|s| s.text.clone()).collect()
    }

    pub fn convert(&self, module: TorchModule) -> Result<Converted> {
        let converted = convert::convert(module, &self.rows);
        self.failure.get().map_or(converted.map_err(file_error), |error| Err(error.clone()))
    }
}

fn schema_of(operator: &str) -> Result<Schema> {
    if operator.contains('(') {
        return Schema::parse(operator).map_err(|error| invalid!("a custom converter's key: {error}"));
    }
    catalog::find(operator).cloned().ok_or_else(|| {
        let known: Vec<_> = overloads::named(operator).iter().map(Schema::full_name).collect();
        match &known[..] {
            [] => invalid!("give the whole schema of {operator:?}, as in \"mine::gelu(Tensor x) -> Tensor\""),
            _ => invalid!("name the overload of {operator:?} to replace: {}", known.join(", ")),
        }
    })
}

fn apply<'b>(b: &'b convert::Builder<'b>, converter: &Converter) -> Result<Var<'b>> {
    let mut symbols = b.rest(0);
    let declared = |index: usize| b.schema.arguments.get(index).map_or(Type::Any, |argument| argument.ty.clone());
    let types = symbols.iter().enumerate().map(|(index, var)| var.ty().unwrap_or_else(|| declared(index)));
    let mut builder = Builder::new(types.collect());
    let operand = |(index, var): (usize, &Var)| {
        var.literal().as_ref().and_then(overloads::constant).unwrap_or_else(|| builder.symbol(index))
    };
    let arguments: Vec<_> = symbols.iter().enumerate().map(operand).collect();
    let result = converter(&mut builder, &arguments)?;

    let results = match (&result, b.schema.returns.len()) {
        (Operand::None, 0) => &[],
        (Operand::List(items), 2..) => &items[..],
        (one, _) => std::slice::from_ref(one),
    };
    let fitted = results.iter().zip(&b.schema.returns).map(|(result, ty)| overloads::fit(&builder, result, ty));
    let Some(results) = fitted.collect::<Option<Vec<_>>>().filter(|_| results.len() == b.schema.returns.len()) else {
        return Err(invalid!(
            "it returned {}, which does not fit {}",
            overloads::describe(&builder, &result),
            b.schema.text
        ));
    };

    for (schema, arguments) in &builder.steps {
        let result = b.call_built_in(schema, emit_all(b, &symbols, arguments));
        match schema.returns.len() {
            1 => symbols.push(result),
            count => symbols.extend((0..count as i64).map(|index| result.item(index))),
        }
    }
    Ok(match emit_all(b, &symbols, &results)[..] {
        [one] => one,
        ref several => b.tuple(several),
    })
}

fn emit_all<'b>(b: &'b convert::Builder<'b>, symbols: &[Var<'b>], operands: &[Operand]) -> Vec<Var<'b>> {
    let emit = |operand: &Operand| match operand {
        Operand::Symbol(symbol) => symbols[symbol.index],
        Operand::None => b.constant(()),
        Operand::Bool(value) => b.constant(*value),
        Operand::Int(value) => b.constant(*value),
        Operand::Float(value) => b.constant(*value),
        Operand::Str(text) => b.constant(text.as_str()),
        Operand::List(items) => b.list(emit_all(b, symbols, items)),
    };
    operands.iter().map(emit).collect()
}

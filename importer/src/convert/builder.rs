//! What a row of the operator table works with: one call's arguments, and the emitter.

use std::cell::Cell;

use unjit_graph::ops::{ScalarOp, TensorOp};
use unjit_graph::{Literal, Type};

use super::emitter::{Emitter, IntoVar, IntoVars, Var};
use crate::operators::{BUILT_IN, Lookup, Table, Variant};
use crate::schema::{Argument, Schema, catalog};

/// Arguments that change nothing here: there is one device.
const IGNORED: &[&str] = &["device", "pin_memory", "non_blocking"];

/// The operators that do not convert their result to the dtype of `out`.
const UNCONVERTED_OUT: &str =
    "addmm amax amin bmm complex gather index_select matmul mm multinomial nonzero polar take";

/// It has all the methods of [`Emitter`].
pub struct Builder<'e> {
    emitter: &'e Emitter,
    table: &'e Table,
    pub schema: &'e Schema,
    /// One for each argument of the schema, and then the variadic ones.
    arguments: Vec<Var<'e>>,
    read: Vec<Cell<bool>>,
}

impl std::ops::Deref for Builder<'_> {
    type Target = Emitter;

    fn deref(&self) -> &Emitter {
        self.emitter
    }
}

fn default_of<'e>(emitter: &'e Emitter, argument: &Argument) -> Option<Var<'e>> {
    Some(match argument.default.clone()? {
        Literal::Tuple(items) => emitter.list(items.into_iter().map(|item| emitter.constant(item)).collect::<Vec<_>>()),
        other => emitter.constant(other),
    })
}

/// Converts one call of an operator. Its result is a tuple if the schema returns several values.
pub(super) fn convert_operator<'e>(
    emitter: &'e Emitter,
    table: &'e Table,
    schema: &'e Schema,
    given: &[Var<'e>],
) -> Var<'e> {
    let name = schema.full_name();
    let counted = given.len() == schema.arguments.len() || (schema.is_vararg && given.len() > schema.arguments.len());
    let Some(Lookup { schema: functional, converter, variant }) = table.lookup(schema).filter(|_| counted) else {
        return emitter.refuse(name);
    };
    let named = |argument: &Argument| schema.arguments.iter().position(|other| other.name == argument.name);
    let (arguments, targets) = match variant {
        Variant::Functional | Variant::InPlace => (Some(given.to_vec()), &given[..0]),
        Variant::Out(count) => {
            let targets = &given[given.len() - count..];
            // An `out=` form with no dtype of its own computes in that of its target.
            let missing = |argument: &Argument| match argument.name.as_str() {
                "dtype" => Some(targets[0].apply(TensorOp::DType)),
                _ => default_of(emitter, argument),
            };
            let argument = |argument| named(argument).map(|index| given[index]).or_else(|| missing(argument));
            (functional.arguments.iter().map(argument).collect(), targets)
        }
    };
    let Some(arguments) = arguments else { return emitter.refuse(name) };
    let builder =
        Builder { emitter, table, schema: functional, read: vec![Cell::new(false); arguments.len()], arguments };
    let result = emitter.var(converter(&builder).id);
    builder.guard_unread(&name);
    match (variant, targets) {
        (Variant::Functional, _) => result,
        (Variant::InPlace, _) => {
            given[0].op(TensorOp::WriteBack, result);
            given[0]
        }
        (_, [target]) => {
            if UNCONVERTED_OUT.split(' ').any(|exact| schema.name.strip_prefix("aten::") == Some(exact)) {
                let is_alike = target.apply(TensorOp::DType).equals(result.apply(TensorOp::DType));
                emitter.require(is_alike, &format!("{} needs `out` to have the dtype of its result", schema.name));
            }
            target.op(TensorOp::WriteOut, result);
            *target
        }
        _ => {
            for (index, target) in targets.iter().enumerate() {
                target.op(TensorOp::WriteOut, result.item(index as i64));
            }
            emitter.tuple(targets)
        }
    }
}

impl<'e> Builder<'e> {
    /// The argument with this name, if this overload has one.
    pub fn try_arg(&self, name: &str) -> Option<Var<'_>> {
        self.schema.arguments.iter().position(|argument| argument.name == name).map(|index| self.at(index))
    }

    /// The argument with this name; `self|input` tries several. A test runs every row, so a wrong name cannot ship.
    pub fn arg(&self, names: &str) -> Var<'_> {
        let found = names.split('|').find_map(|name| self.try_arg(name));
        found
            .unwrap_or_else(|| self.refuse(format!("{}, whose row reads a missing `{names}`", self.schema.full_name())))
    }

    /// Several arguments: `let [x, dim] = b.args("self dim")`.
    pub fn args<const N: usize>(&self, names: &str) -> [Var<'_>; N] {
        let mut names = names.split_whitespace();
        std::array::from_fn(|_| self.arg(names.next().unwrap_or_default()))
    }

    /// The argument with this name, or `absent` in an overload that has none.
    pub fn arg_or(&self, name: &str, absent: impl IntoVar) -> Var<'_> {
        self.try_arg(name).unwrap_or_else(|| self.constant(absent))
    }

    pub fn at(&self, index: usize) -> Var<'_> {
        let Some(argument) = self.arguments.get(index) else { return self.arg(&index.to_string()) };
        self.read[index].set(true);
        *argument
    }

    pub fn at_or(&self, index: usize, absent: impl IntoVar) -> Var<'_> {
        if index < self.arguments.len() { self.at(index) } else { self.constant(absent) }
    }

    /// The arguments from `first` on, the variadic ones included.
    pub fn rest(&self, first: usize) -> Vec<Var<'_>> {
        (first..self.arguments.len()).map(|index| self.at(index)).collect()
    }

    /// Declares that these arguments, where the overload has them, cannot change the result.
    pub fn ignore(&self, names: &str) {
        for name in names.split_whitespace() {
            self.try_arg(name);
        }
    }

    /// Calls an overload by name, with defaults for the arguments left out: `b.call("sum.dim_IntList", (x, [0]))`.
    pub fn call(&self, overload: &str, arguments: impl IntoVars) -> Var<'_> {
        let full_name = if overload.contains("::") { overload.to_owned() } else { format!("aten::{overload}") };
        let Some(schema) = catalog::find(&full_name) else {
            return self.refuse(format!("{full_name}, a missing overload"));
        };
        self.call_in(self.table, schema, arguments)
    }

    /// As [`call`](Self::call), past the custom rows, so that one of those can use the operator that it replaces.
    pub fn call_built_in(&self, schema: &'static Schema, arguments: impl IntoVars) -> Var<'_> {
        self.call_in(&BUILT_IN, schema, arguments)
    }

    fn call_in<'b>(&'b self, table: &'b Table, schema: &'b Schema, arguments: impl IntoVars) -> Var<'b> {
        let mut given: Vec<_> = arguments.into_ids(self).into_iter().map(|id| self.var(id)).collect();
        given.extend(schema.arguments.iter().skip(given.len()).map_while(|argument| default_of(self, argument)));
        let result = convert_operator(self, table, schema, &given);
        match &schema.returns[..] {
            [ty] => result.typed(ty),
            types => result.typed(&Type::Tuple(types.to_vec())),
        }
    }

    /// An argument that the row did not read must have its default, or the call is refused.
    fn guard_unread(&self, name: &str) {
        for ((argument, &given), read) in self.schema.arguments.iter().zip(&self.arguments).zip(&self.read) {
            if read.get() || IGNORED.contains(&argument.name.as_str()) {
                continue;
            }
            let what = format!("{name} with this `{}`", argument.name);
            let is_harmless = match (&argument.default, given.literal()) {
                (Some(default), Some(literal)) if *default == literal => continue,
                // `torch.strided`.
                _ if argument.name == "layout" => given.or_else(|| self.constant(0)).equals(0),
                (Some(Literal::None), _) => given.is_none(),
                (Some(default), _) => given.op(ScalarOp::Equal, default.clone()),
                (None, _) => {
                    self.refuse(format!("{name}, whose row misses `{}`", argument.name));
                    continue;
                }
            };
            self.when(is_harmless, || self.constant(()), || self.refuse(what));
        }
    }
}

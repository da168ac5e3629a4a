//! The checks that rows make of their arguments. Those of ranks and of constants fold away before a call.

use std::ops::RangeInclusive;

use unjit_graph::DType;
use unjit_graph::ops::methods::{Container, Scalar, Tensor, Text};

use super::{Builder, IntoVar, Var};

impl Builder<'_> {
    /// Raises "<operator> needs <wanted>" unless the condition holds. Each `{}` in `wanted` stands for one of `shown`.
    pub fn need<'b>(&'b self, condition: Var<'b>, wanted: &str, shown: &[Var<'b>]) {
        let message = || self.constant(&*format!("{} needs {wanted}", self.schema.name)).format(self.tuple(shown));
        self.when(condition, || self.constant(()), || message().raise(()));
    }

    /// The argument with this name, which may be None or else must have one of these ranks.
    pub fn of_rank(&self, name: &str, ranks: RangeInclusive<i64>) -> Var<'_> {
        self.checked(name, |x| self.need_rank(x, &format!("`{name}`"), ranks))
    }

    pub fn need_rank<'b>(&'b self, x: Var<'b>, what: &str, ranks: RangeInclusive<i64>) {
        let (least, most) = ranks.into_inner();
        let count = match most {
            i64::MAX => format!("at least {least}"),
            _ if least == most => least.to_string(),
            _ => format!("{least} to {most}"),
        };
        let fits = self.constant(least).less_equal(x.rank()).scalar_and(x.rank().less_equal(most));
        self.need(fits, &format!("{count} dimensions in {what}, not the sizes {{}}"), &[x.sizes()]);
    }

    /// The argument with this name, which may be None or else must have these sizes.
    pub fn of_sizes<'b>(&'b self, name: &str, sizes: impl IntoVar) -> Var<'b> {
        self.checked(name, |x| {
            let sizes = self.constant(sizes);
            self.need(x.sizes().equals(sizes), &format!("the sizes {{}} in `{name}`, not {{}}"), &[sizes, x.sizes()]);
        })
    }

    /// The argument with this name, which may be None or else must broadcast to `whole` without enlarging it.
    pub fn fitting<'b>(&'b self, name: &str, whole: Var<'b>) -> Var<'b> {
        self.checked(name, |x| {
            let fits = x.sizes().broadcast_sizes(whole.sizes()).equals(whole.sizes());
            self.need(fits, &format!("`{name}` to broadcast to {{}}, unlike {{}}"), &[whole.sizes(), x.sizes()]);
        })
    }

    /// The argument with this name, which must have one of these dtypes.
    pub fn of_dtype(&self, name: &str, dtypes: &[DType]) -> Var<'_> {
        self.checked(name, |x| {
            let codes = self.tuple(dtypes.iter().map(|&dtype| self.constant(dtype)).collect::<Vec<_>>());
            let names: Vec<_> = dtypes.iter().map(|dtype| dtype.name()).collect();
            self.need(codes.contains(x.dtype()), &format!("`{name}` to be {}", names.join(" or ")), &[]);
        })
    }

    /// The argument with this name, a number that must not be negative.
    pub fn not_negative(&self, name: &str) -> Var<'_> {
        self.checked(name, |number| {
            self.need(self.constant(0).less_equal(number), &format!("`{name}` to be 0 or more, not {{}}"), &[number]);
        })
    }

    fn checked<'b>(&'b self, name: &str, check: impl FnOnce(Var<'b>)) -> Var<'b> {
        let argument = self.arg(name);
        let check = || {
            check(argument);
            self.constant(())
        };
        self.when(argument.is_none(), || self.constant(()), check);
        argument
    }
}

//! PyTorch's higher-order operators, whose arguments include graphs: branches, loops and the bodies of `with` blocks.

use unjit_graph::{Literal, Type};

use super::argument::Argument;
use super::nodes::{Scope, Translator, malformed};
use super::saved::{Graph, Node};
use super::writer::Value;
use crate::load::error::Result;
use crate::module::{Block, Kind};

impl Translator<'_, '_> {
    pub fn higher_order(&mut self, name: &str, node: &Node, scope: &Scope) -> Result<Vec<Value>> {
        use Argument::{Constant, Graph};
        let positional: Vec<_> =
            node.inputs.iter().filter(|input| input.name.is_empty()).map(|input| &input.arg).collect();
        let flat = |this: &mut Self, arguments: &[&Argument]| {
            this.values(arguments.iter().flat_map(|list| list.items()), scope)
        };
        match (name, &positional[..]) {
            ("cond", [condition, Graph(yes), Graph(no), operands @ ..]) => {
                let (condition, operands) = (self.value(condition, scope)?, flat(self, operands)?);
                let condition = self.truth(condition)?;
                let branches = [yes, no].map(|branch| self.nested(Vec::new(), |this, _| this.graph(branch, &operands)));
                let types = yes.outputs.iter().map(|output| yes.type_of(output)).collect();
                self.w.node(Kind::If, &[condition], types, branches.into_iter().collect::<Result<_>>()?)
            }
            ("while_loop", [Graph(test), Graph(body), carried, shared @ ..]) => {
                let (carried, shared) = (flat(self, &[carried])?, flat(self, shared)?);
                self.while_loop(test, body, &carried, &shared)
            }
            ("map_impl", [Graph(body), mapped, shared @ ..]) => {
                let (mapped, shared) = (flat(self, &[mapped])?, flat(self, shared)?);
                self.scan(body, &[], &mapped, &shared)
            }
            ("scan", [Graph(body), carried, mapped, shared]) if positional.len() == node.inputs.len() => {
                let (carried, mapped, shared) =
                    (flat(self, &[carried])?, flat(self, &[mapped])?, flat(self, &[shared])?);
                self.scan(body, &carried, &mapped, &shared)
            }
            ("wrap_with_set_grad_enabled", [is_enabled, Graph(body), operands @ ..]) => {
                let (is_enabled, operands) = (self.value(is_enabled, scope)?, flat(self, operands)?);
                let was_enabled = self.w.call("aten::is_grad_enabled", &[])?;
                self.w.call("aten::set_grad_enabled", &[is_enabled])?;
                let results = self.graph(body, &operands)?;
                self.w.call("aten::set_grad_enabled", &[was_enabled]).map(|_| results)
            }
            // The third argument of autocast says whether it is on.
            ("wrap_with_autocast", [_, _, Constant(Literal::Bool(false)), _, Graph(body), operands @ ..])
            | ("invoke_subgraph", [Graph(body), _, operands @ ..])
            | ("hints_wrapper", [Graph(body), operands @ .., _]) => {
                flat(self, operands).and_then(|operands| self.graph(body, &operands))
            }
            ("wrap_with_autocast", _) => self.refuse_undecomposed("`torch.autocast`", node, scope),
            // The token, which comes first among the inputs and the outputs, only keeps such calls in order.
            ("with_effects", [token, Constant(Literal::Str(target)), ..]) => {
                let results =
                    self.operator(target, &node.inputs[2..], node.outputs.get(1..).unwrap_or_default(), scope)?;
                Ok([vec![self.value(token, scope)?], results].concat())
            }
            _ => self.refuse(&format!("higher_order::{name}"), &node.outputs, scope),
        }
    }

    fn nested(
        &mut self,
        parameters: Vec<Type>,
        fill: impl FnOnce(&mut Translator, &[Value]) -> Result<Vec<Value>>,
    ) -> Result<Block> {
        let custom_schemas = self.custom_schemas;
        self.w.block(parameters, |w, parameters| fill(&mut Translator { w, custom_schemas }, parameters))
    }

    /// A condition is a bool, or a tensor of one element.
    fn truth(&mut self, condition: Value) -> Result<Value> {
        self.w.call("aten::Bool.Tensor", &[condition])
    }

    /// A loop whose body gets the index and the carried values, and returns whether to go on and their successors.
    fn repeat(
        &mut self,
        [trips, starts]: [Value; 2],
        carried: &[Value],
        body: impl FnOnce(&mut Translator, Value, &[Value]) -> Result<(Value, Vec<Value>)>,
    ) -> Result<Vec<Value>> {
        let types = self.w.types(carried);
        let body = self.nested([vec![Type::Int], types.clone()].concat(), |this, parameters| {
            body(this, parameters[0], &parameters[1..]).map(|(goes_on, next)| [vec![goes_on], next].concat())
        })?;
        self.w.node(Kind::Loop, &[&[trips, starts], carried].concat(), types, vec![body])
    }

    fn while_loop(&mut self, test: &Graph, body: &Graph, first: &[Value], shared: &[Value]) -> Result<Vec<Value>> {
        let goes_on = |this: &mut Translator, carried: &[Value]| match this.graph(test, &[carried, shared].concat())?[..]
        {
            [condition] => this.truth(condition),
            _ => Err(malformed("while_loop")),
        };
        // The results share no memory with the arguments, even after no round.
        let copy = |&value: &Value| {
            if *self.w.ty(value) == Type::Tensor { self.w.call("aten::clone", &[value]) } else { Ok(value) }
        };
        let first = first.iter().map(copy).collect::<Result<Vec<_>>>()?;
        let bounds = [self.w.int(i64::MAX)?, goes_on(self, &first)?];
        self.repeat(bounds, &first, |this, _, carried| {
            let next = this.graph(body, &[carried, shared].concat())?;
            Ok((goes_on(this, &next)?, next))
        })
    }

    /// Runs the body on each row of the `mapped` tensors. Its first results are carried on, and the rest are stacked.
    fn scan(&mut self, body: &Graph, first: &[Value], mapped: &[Value], shared: &[Value]) -> Result<Vec<Value>> {
        let (Some(&leader), Some(stacked)) = (mapped.first(), body.outputs.len().checked_sub(first.len())) else {
            return Err(malformed("scan"));
        };
        let lists = (0..stacked).map(|_| self.w.list(&[], Type::Tensor)).collect::<Result<Vec<_>>>()?;
        let (zero, always) = (self.w.int(0)?, self.w.constant(Literal::Bool(true))?);
        let trips = self.w.call("aten::size.int", &[leader, zero])?;
        let mut results = self.repeat([trips, always], first, |this, index, carried| {
            let row = |&whole: &Value| this.w.call("aten::select.int", &[whole, zero, index]);
            let rows = mapped.iter().map(row).collect::<Result<Vec<_>>>()?;
            let mut next = this.graph(body, &[carried, &rows, shared].concat())?;
            for (&list, row) in lists.iter().zip(next.split_off(carried.len())) {
                this.w.call("aten::append.t", &[list, row])?;
            }
            Ok((always, next))
        })?;
        for list in lists {
            results.push(self.w.call("aten::stack", &[list])?);
        }
        Ok(results)
    }
}

//! Copies a graph through the [`Builder`]: inlines calls, folds constants, and drops dead branches.

use unjit_graph::ops::ScalarOp;
use unjit_graph::{CellId, FunctionId, Literal, MAX_NESTING, SourceId, ValueId};

use super::aliases::{Aliases, Usage};
use super::builder::{Builder, Known, enduring_fact};
use crate::ir::{Block, Cells, Field, Graph, Method, Op, Sites};
use crate::ops::Fact;
use crate::{Context, Result, Value};

/// The most values in one method once its calls are inlined.
const MOST_VALUES: usize = 8_000_000;
/// A loop's body is read again for each wrong guess at what it carries, so guesses multiply with its nesting.
const MOST_GUESSES: usize = 2;
const MOST_GUESSED_LOOPS: usize = 3;

/// What an op of the graph being read asks for.
enum Read<'a> {
    Op(Op),
    Literal(&'a Literal),
    Call(FunctionId),
}

trait Readable: Sized {
    fn read(&self, cells: &Cells) -> Read<'_>;
}

impl Readable for Op {
    fn read(&self, _: &Cells) -> Read<'_> {
        Read::Op(self.clone())
    }
}

impl Readable for unjit_graph::Op {
    fn read(&self, cells: &Cells) -> Read<'_> {
        Read::Op(match *self {
            Self::Constant(ref literal) => return Read::Literal(literal),
            Self::Call { function } => return Read::Call(function),
            Self::If => Op::If,
            Self::Loop => Op::Loop,
            Self::NewObject { class } => {
                Op::NewObject { class, fields: cells.program.classes[class.index()].fields.len() }
            }
            Self::GetField { class, field } => Op::GetField(Field { class, index: field }),
            Self::SetField { class, field } => Op::SetField(Field { class, index: field }),
            Self::IsInstance { ref types } => Op::IsInstance(types[..].into()),
            Self::MakeTuple => Op::MakeTuple,
            Self::MakeList => Op::MakeList,
            Self::MakeDict => Op::MakeDict,
            Self::Unpack => Op::Unpack,
            Self::Unsupported { ref what } => Op::Unsupported(what[..].into()),
            Self::Primitive(op) => Op::Primitive(op),
        })
    }
}

/// One graph being read.
struct Scope<'a> {
    /// The new value for each old one.
    values: Vec<ValueId>,
    aliases: Option<&'a Aliases>,
    /// While inlining: the module whose code this is, and the site of the call.
    caller: Option<(CellId, Option<SourceId>)>,
}

impl Scope<'_> {
    fn map(&self, old: &[ValueId]) -> Vec<ValueId> {
        old.iter().map(|value| self.values[value.index()]).collect()
    }

    fn bind(&mut self, old: &[ValueId], new: &[ValueId]) {
        old.iter().zip(new).for_each(|(old, new)| self.values[old.index()] = *new);
    }

    fn usage(&self, old: ValueId) -> Option<Usage> {
        self.aliases.map(|aliases| aliases.usage(old))
    }
}

struct Simplifier<'a> {
    out: Builder<'a>,
    sites: &'a mut Sites,
    depth: usize,
    /// How many loops are open.
    loops: usize,
    /// Nodes read so far. Calls can multiply them while they make no values.
    work: usize,
}

/// The values of a block or a node, or None if it always raises.
type Outcome = Option<Vec<ValueId>>;

/// The graph of a method of one object. Its parameters are the method's, less `self`.
pub(crate) fn inline(cx: &Context, cells: &Cells, method: Method, sites: &mut Sites) -> Result<Graph> {
    let mut simplifier = Simplifier { out: Builder::new(cx, cells), sites, depth: 0, loops: 0, work: 0 };
    let count = cells.program.functions[method.function.index()].parameters.len() - 1;
    let parameters: Vec<_> = (0..count).map(|_| simplifier.out.new_value(Known::Nothing, Fact::Unknown)).collect();
    let arguments = [&[simplifier.out.cell(method.object)], &parameters[..]].concat();
    let results = simplifier.call(method.function, &arguments, (method.object, None))?;
    let results = simplifier.or_nones(results, 1);
    Ok(simplifier.out.finish(parameters, results).0)
}

/// One more round, with these facts about the arguments. Returns the graph, its values' facts, and whether it changed.
pub(super) fn simplify(
    cx: &Context,
    cells: &Cells,
    graph: &Graph,
    arguments: &[Fact],
) -> Result<(Graph, Vec<Fact>, bool)> {
    let aliases = Aliases::of(graph);
    let mut simplifier =
        Simplifier { out: Builder::new(cx, cells), sites: &mut Sites::default(), depth: 0, loops: 0, work: 0 };
    let mut scope = Scope { values: vec![ValueId(0); graph.value_count], aliases: Some(&aliases), caller: None };
    // Two arguments may be one tensor, so a new header for either may be a new header for both.
    let reshaped = graph.body.parameters.iter().any(|&old| aliases.usage(old).reshaped);
    let parameter = |(index, &old): (usize, &ValueId)| {
        let usage = Usage { reshaped, ..aliases.usage(old) };
        simplifier
            .out
            .new_value(Known::Nothing, enduring_fact(arguments.get(index).copied().unwrap_or_default(), Some(usage)))
    };
    let parameters: Vec<_> = graph.body.parameters.iter().enumerate().map(parameter).collect();
    let results = simplifier.block(&graph.body, &parameters, &mut scope)?;
    let (results, changed) = (simplifier.or_nones(results, 1), simplifier.out.changed);
    let (graph, facts) = simplifier.out.finish(parameters, results);
    Ok((graph, facts, changed))
}

impl Simplifier<'_> {
    fn or_nones(&mut self, outcome: Outcome, count: usize) -> Vec<ValueId> {
        outcome.unwrap_or_else(|| vec![self.out.constant(Value::None); count])
    }

    fn call(
        &mut self,
        function: FunctionId,
        arguments: &[ValueId],
        caller: (CellId, Option<SourceId>),
    ) -> Result<Outcome> {
        let graph = &self.out.cells.program.functions[function.index()].graph;
        let receiver = arguments.first().and_then(|first| match &self.out.known[first.index()].0 {
            Known::Cell(cell) => Some(*cell),
            Known::Constant(value) => self.out.cells.cell_of(value),
            _ => None,
        });
        let module =
            receiver.filter(|&cell| self.out.cells.program.object(cell).is_some_and(|(class, _)| class.is_module));
        let caller = Some((module.unwrap_or(caller.0), caller.1));
        self.work += graph.value_count;
        self.block(
            &graph.body,
            arguments,
            &mut Scope { values: vec![ValueId(0); graph.value_count], aliases: None, caller },
        )
    }

    /// Reads a block into the one being filled.
    fn block<O: Readable>(
        &mut self,
        block: &unjit_graph::Block<O>,
        arguments: &[ValueId],
        scope: &mut Scope,
    ) -> Result<Outcome> {
        ensure!(self.depth < MAX_NESTING, "the model's calls and blocks nest more than {MAX_NESTING} deep");
        ensure!(self.work < MOST_VALUES, "a method has more than {MOST_VALUES} values once its calls are inlined");
        self.depth += 1;
        scope.bind(&block.parameters, arguments);
        for node in &block.nodes {
            let Some(outputs) = self.node(node, scope)? else {
                self.depth -= 1;
                return Ok(None);
            };
            scope.bind(&node.outputs, &outputs);
        }
        self.depth -= 1;
        Ok(Some(scope.map(&block.results)))
    }

    /// Reads a block into a new one, which has no results yet.
    fn nested<O: Readable>(
        &mut self,
        block: &unjit_graph::Block<O>,
        parameters: Vec<ValueId>,
        scope: &mut Scope,
    ) -> Result<(Block, Outcome)> {
        let (outer, site) = (std::mem::take(&mut self.out.graph.body.nodes), self.out.site);
        let outcome = self.block(block, &parameters, scope)?;
        self.out.site = site;
        let nodes = std::mem::replace(&mut self.out.graph.body.nodes, outer);
        Ok((Block { parameters, nodes, results: Vec::new() }, outcome))
    }

    fn node<O: Readable>(&mut self, node: &unjit_graph::Node<O>, scope: &mut Scope) -> Result<Outcome> {
        let (read, inputs) = (node.op.read(self.out.cells), scope.map(&node.inputs));
        if let Read::Literal(literal) = read {
            return Ok(Some(vec![self.out.literal(literal)]));
        }
        self.out.site =
            scope.caller.map_or(node.source, |(module, caller)| self.sites.add(node.source, module, caller));
        match (read, scope.caller) {
            (Read::Call(function), Some((module, _))) => self.call(function, &inputs, (module, Some(self.out.site))),
            (Read::Op(Op::If), _) => self.branch(node, inputs, scope),
            (Read::Op(Op::Loop), _) => self.repeat(node, inputs, scope),
            (Read::Op(op), _) => Ok(self.plain(op, inputs, &node.outputs, scope)),
            _ => bail!("a call is left in an inlined graph"),
        }
    }

    // Kept out of `node`, whose frame is on the stack once for each level of nesting.
    #[inline(never)]
    fn plain(&mut self, op: Op, inputs: Vec<ValueId>, outputs: &[ValueId], scope: &Scope) -> Outcome {
        let raises = op.is(ScalarOp::Raise);
        if let Op::Unpack = op
            && let Some(items) = self.out.items_of(inputs[0]).filter(|items| items.len() == outputs.len())
        {
            self.out.changed = true;
            return Some(items);
        }
        let new = match (op, outputs) {
            (Op::Constant(value), _) => vec![self.out.constant(value)],
            (Op::State(cell), _) => vec![self.out.cell(cell)],
            (op, &[only]) if !matches!(op, Op::Unpack) => vec![self.out.single(op, inputs, scope.usage(only))],
            (op, _) => {
                let new = self.unknowns(outputs.len());
                self.out.push(op, inputs, new.clone(), Vec::new());
                new
            }
        };
        (!raises).then_some(new)
    }

    fn unknowns(&mut self, count: usize) -> Vec<ValueId> {
        (0..count).map(|_| self.out.new_value(Known::Nothing, Fact::Unknown)).collect()
    }

    fn branch<O: Readable>(
        &mut self,
        node: &unjit_graph::Node<O>,
        inputs: Vec<ValueId>,
        scope: &mut Scope,
    ) -> Result<Outcome> {
        if let Some(&Value::Bool(condition)) = self.out.value_of(inputs[0]) {
            self.out.changed = true;
            return self.block(&node.blocks[usize::from(!condition)], &[], scope);
        }
        let yes = self.nested(&node.blocks[0], Vec::new(), scope)?;
        let no = self.nested(&node.blocks[1], Vec::new(), scope)?;
        Ok(self.join(inputs, yes, no))
    }

    #[inline(never)]
    fn join(
        &mut self,
        inputs: Vec<ValueId>,
        (mut yes, if_yes): (Block, Outcome),
        (mut no, if_no): (Block, Outcome),
    ) -> Outcome {
        let (Some(if_yes), Some(if_no)) = (&if_yes, &if_no) else {
            // One side raises, so the other can follow the test, where fusion sees it together with what comes next.
            let mut rest = std::mem::take(if if_yes.is_some() { &mut yes.nodes } else { &mut no.nodes });
            self.out.push(Op::If, inputs, Vec::new(), vec![yes, no]);
            self.out.graph.body.nodes.append(&mut rest);
            return if_yes.or(if_no);
        };
        let mut outputs = Vec::new();
        let choose = |(&a, &b): (&ValueId, &ValueId)| {
            let flags = [a, b].map(|value| self.out.value_of(value).cloned());
            if a == b {
                return a;
            }
            if let [Some(Value::Bool(true)), Some(Value::Bool(false))] = flags {
                return inputs[0];
            }
            yes.results.push(a);
            no.results.push(b);
            outputs.push(self.out.new_value(Known::Nothing, self.out.fact(a).either(self.out.fact(b))));
            outputs[outputs.len() - 1]
        };
        let results = if_yes.iter().zip(if_no).map(choose).collect();
        self.out.push(Op::If, inputs, outputs, vec![yes, no]);
        Some(results)
    }

    fn repeat<O: Readable>(
        &mut self,
        node: &unjit_graph::Node<O>,
        inputs: Vec<ValueId>,
        scope: &mut Scope,
    ) -> Result<Outcome> {
        let [trips, condition] = [0, 1].map(|index| self.out.value_of(inputs[index]));
        if matches!(trips, Some(Value::Int(..=0))) || matches!(condition, Some(Value::Bool(false))) {
            self.out.changed = true;
            return Ok(Some(inputs[2..].to_vec()));
        }
        // What is known of the first values is assumed of all, and weakened until a round of the body keeps it.
        let tries = if scope.aliases.is_some() && self.loops < MOST_GUESSED_LOOPS { MOST_GUESSES } else { 0 };
        let mut facts: Vec<_> = inputs[2..].iter().map(|&first| self.out.fact(first)).collect();
        let (changed, mut attempt) = (self.out.changed, 0);
        self.loops += 1;
        let body = loop {
            if attempt == tries {
                facts.fill(Fact::Unknown);
            }
            let parameters = self.values_with([Fact::Int].iter().chain(&facts));
            let (mut body, outcome) = self.nested(&node.blocks[0], parameters, scope)?;
            let next = outcome.iter().flat_map(|results| results.iter().skip(1));
            let mut kept = facts.clone();
            kept.iter_mut().zip(next).for_each(|(fact, &next)| *fact = fact.either(self.out.fact(next)));
            if kept == facts {
                body.results = self.or_nones(outcome, body.parameters.len());
                break body;
            }
            (facts, self.out.changed, attempt) = (kept, changed, attempt + 1);
        };
        self.loops -= 1;
        let outputs = self.values_with(facts.iter());
        self.out.push(Op::Loop, inputs, outputs.clone(), vec![body]);
        Ok(Some(outputs))
    }

    fn values_with<'f>(&mut self, facts: impl Iterator<Item = &'f Fact>) -> Vec<ValueId> {
        facts.map(|&fact| self.out.new_value(Known::Nothing, fact)).collect()
    }
}

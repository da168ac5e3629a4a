//! The verifier. Code that is handed a verified program may index by its ids, and recurse into its blocks.

use crate::{
    Block, Cell, ClassId, Form, Function, Graph, Heap, Literal, Node, Op, Operation, Program, Quantization,
    StoredTensor, ValueId,
};

/// How deep blocks, calls and containers may each nest.
pub const MAX_NESTING: usize = 200;
/// The most dimensions that a tensor may have.
pub const MAX_RANK: usize = 64;

/// What is wrong with a program.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

type Verdict = Result<(), Invalid>;

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err(Invalid(format!($($message)*)));
        }
    };
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Undefined,
    Visible,
    Ended,
}

struct Scopes(Vec<Scope>);

impl Scopes {
    fn define(&mut self, values: &[ValueId]) -> Verdict {
        for value in values {
            require!(self.0.get(value.index()) == Some(&Scope::Undefined), "{value} is defined twice or out of range");
            self.0[value.index()] = Scope::Visible;
        }
        Ok(())
    }

    fn read(&self, values: &[ValueId]) -> Verdict {
        for value in values {
            require!(self.0.get(value.index()) == Some(&Scope::Visible), "{value} is used where it is not defined");
        }
        Ok(())
    }

    fn block<O: Operation>(&mut self, block: &Block<O>, depth: usize) -> Verdict {
        require!(depth <= MAX_NESTING, "blocks nest more than {MAX_NESTING} deep");
        self.define(&block.parameters)?;
        for node in &block.nodes {
            require!(has_its_form(node), "{} has the wrong number of inputs, outputs or blocks", node.op);
            self.read(&node.inputs)?;
            node.blocks.iter().try_for_each(|nested| self.block(nested, depth + 1))?;
            self.define(&node.outputs)?;
        }
        self.read(&block.results)?;
        for value in block.parameters.iter().chain(block.nodes.iter().flat_map(|node| &node.outputs)) {
            self.0[value.index()] = Scope::Ended;
        }
        Ok(())
    }
}

fn has_its_form<O: Operation>(node: &Node<O>) -> bool {
    let (given, made) = (node.inputs.len(), node.outputs.len());
    let maps = |block: &Block<O>, from: usize, to: usize| block.parameters.len() == from && block.results.len() == to;
    match (node.op.form(), node.blocks.as_slice()) {
        (Form::Plain { inputs, outputs }, []) => inputs.is_none_or(|n| n == given) && outputs.is_none_or(|n| n == made),
        (Form::If, [yes, no]) => given == 1 && maps(yes, 0, made) && maps(no, 0, made),
        (Form::Loop, [body]) => given == made + 2 && maps(body, made + 1, made + 1),
        _ => false,
    }
}

/// Checks that each value is defined once before its uses, and that each node has its op's form.
pub fn verify_graph<O: Operation>(graph: &Graph<O>) -> Verdict {
    require!(graph.body.results.len() == 1, "a graph must have one result");
    Scopes(vec![Scope::Undefined; graph.value_count]).block(&graph.body, 0)
}

fn verify_tensor(tensor: &StoredTensor, heap: &Heap) -> Verdict {
    let StoredTensor { storage, dtype, sizes, strides, offset, quantization, is_meta, .. } = tensor;
    require!(
        sizes.len() == strides.len() && sizes.len() <= MAX_RANK,
        "a tensor has sizes {sizes:?}, strides {strides:?}"
    );
    let Some(bytes) = heap.storages.get(storage.index()) else { return Err(Invalid(format!("{storage} is missing"))) };
    let last = sizes
        .iter()
        .zip(strides)
        .try_fold(*offset, |last, (size, stride)| last.checked_add(size.saturating_sub(1).checked_mul(*stride)?));
    let fits = sizes.contains(&0) || last.is_some_and(|last| *is_meta || last < bytes.len() / dtype.size());
    require!(fits, "a tensor of sizes {sizes:?} reaches outside its storage of {} bytes", bytes.len());
    require!(dtype.is_quantized() == quantization.is_some(), "a {dtype} tensor's quantization does not fit its dtype");
    let (axis, scales, zero_points) = match quantization {
        Some(Quantization::PerChannel { axis, scales, zero_points }) => (axis, scales.len(), zero_points.len()),
        Some(Quantization::PerChannelFloat { axis, scales, zero_points }) => (axis, scales.len(), zero_points.len()),
        _ => return Ok(()),
    };
    require!(sizes.get(*axis) == Some(&scales) && scales == zero_points, "a tensor lacks a scale for some channel");
    Ok(())
}

/// How deep a literal nests, given the depths of the cells that it may name.
fn depth_of(literal: &Literal, cells: &[usize]) -> Result<usize, Invalid> {
    match literal {
        Literal::Cell(cell) => cells.get(cell.index()).copied().ok_or_else(|| Invalid(format!("{cell} is missing"))),
        Literal::Tuple(items) => depth_around(items, cells),
        _ => Ok(0),
    }
}

fn depth_around<'a>(items: impl IntoIterator<Item = &'a Literal>, cells: &[usize]) -> Result<usize, Invalid> {
    let depth = items.into_iter().try_fold(0, |depth, item| Ok(depth.max(depth_of(item, cells)?)))? + 1;
    require!(depth <= MAX_NESTING, "values nest more than {MAX_NESTING} deep");
    Ok(depth)
}

impl Program {
    /// Checks everything that a file, or an importer, could get wrong short of the types of values.
    pub fn verify(&self) -> Verdict {
        let depths = self.verify_cells(&self.heap)?;
        require!(self.object(self.root).is_some(), "the top module is no object");
        for (name, function) in self.classes.iter().flat_map(|class| &class.methods) {
            let takes_self = self.functions.get(function.index()).is_some_and(|f| !f.parameters.is_empty());
            require!(takes_self, "the method {name:?} is missing");
        }
        for (index, function) in self.functions.iter().enumerate() {
            let named = |Invalid(fault)| Invalid(format!("{fault}, in {:?}", function.name));
            self.verify_function(function, &self.functions[..index], &depths).map_err(named)?;
        }
        Ok(())
    }

    /// Checks a heap whose objects have this program's classes.
    pub fn verify_heap(&self, heap: &Heap) -> Verdict {
        self.verify_cells(heap).map(drop)
    }

    fn field_count(&self, class: ClassId) -> Option<usize> {
        self.classes.get(class.index()).map(|class| class.fields.len())
    }

    fn verify_cells(&self, heap: &Heap) -> Result<Vec<usize>, Invalid> {
        let mut depths = Vec::with_capacity(heap.cells.len());
        for cell in &heap.cells {
            depths.push(match cell {
                Cell::Tensor(tensor) => verify_tensor(tensor, heap).map(|()| 0)?,
                Cell::List(items) => depth_around(items, &depths)?,
                Cell::Dict(entries) => depth_around(entries.iter().flat_map(|(key, value)| [key, value]), &depths)?,
                Cell::Object { class, fields } => {
                    require!(self.field_count(*class) == Some(fields.len()), "an object does not fit {class}");
                    depth_around(fields, &depths)?
                }
            });
        }
        Ok(depths)
    }

    fn verify_function(&self, function: &Function, earlier: &[Function], depths: &[usize]) -> Verdict {
        verify_graph(&function.graph)?;
        require!(function.parameters.len() == function.graph.body.parameters.len(), "the parameters do not fit");
        depth_around(function.parameters.iter().filter_map(|parameter| parameter.default.as_ref()), depths)?;
        let mut nodes = Vec::new();
        function.graph.body.walk(&mut |node| nodes.push(node));
        for node in nodes {
            let sound = match &node.op {
                Op::Constant(literal) => depth_of(literal, depths).is_ok(),
                Op::Call { function } => {
                    earlier.get(function.index()).is_some_and(|callee| callee.parameters.len() == node.inputs.len())
                }
                Op::NewObject { class } => self.field_count(*class).is_some(),
                Op::GetField { class, field } | Op::SetField { class, field } => {
                    self.field_count(*class).is_some_and(|count| *field < count)
                }
                Op::MakeDict => node.inputs.len() % 2 == 0,
                _ => true,
            };
            require!(
                sound && node.source.index() < self.sources.len(),
                "{} refers to something that is missing",
                node.op
            );
        }
        Ok(())
    }
}

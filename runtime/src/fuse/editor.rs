//! What a fusion pass sees of a graph: one stretch of one block in which nothing is written.
//!
//! So a pass may move any read within what it sees, and no read moves across a write.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use unjit_graph::ops::Arguments;
use unjit_graph::{Effect, Primitive, SourceId, ValueId};

use super::Pass;
use crate::backend::{Region, Target};
use crate::ir::{Block, Graph, Node, Op, Replay, ReplayInput, contains, use_counts};
use crate::ops::Fact;
use crate::passes::remove_dead;
use crate::steps::RegionStep;
use crate::{Context, FromValue, Result, Scalar, Value};

/// What is known about a graph's values, indexed by their ids. It is kept from one pass to the next.
pub(crate) struct Knowledge {
    pub facts: Vec<Fact>,
    pub visible_strides: Vec<bool>,
}

/// A node of the stretch. An earlier node compares as less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct At {
    /// The original node that it is, or that it was inserted before.
    anchor: usize,
    is_original: bool,
    index: usize,
}

pub(crate) struct Editor<'a> {
    pub cx: &'a Context<'a>,
    pub target: Target<'a>,
    knowledge: &'a mut Knowledge,
    constants: FxHashMap<ValueId, Value>,
    new_constants: Vec<Node>,
    /// In the whole graph.
    uses: Vec<u32>,
    nodes: Vec<(At, Node)>,
    producers: FxHashMap<ValueId, At>,
    users: FxHashMap<ValueId, SmallVec<[At; 2]>>,
}

pub(super) fn run(
    cx: &Context,
    target: Target,
    graph: &mut Graph,
    knowledge: &mut Knowledge,
    pass: Pass,
) -> Result<()> {
    let constant =
        |node: &Node| if let Op::Constant(value) = &node.op { Some((node.outputs[0], value.clone())) } else { None };
    let mut editor = Editor {
        cx,
        target,
        knowledge,
        constants: graph.body.nodes.iter().map_while(constant).collect(),
        new_constants: Vec::new(),
        uses: use_counts(graph),
        nodes: Vec::new(),
        producers: FxHashMap::default(),
        users: FxHashMap::default(),
    };
    editor.block(&mut graph.body, pass)?;
    graph.body.nodes.splice(0..0, editor.new_constants);
    graph.value_count = editor.uses.len();
    remove_dead(graph);
    Ok(())
}

impl Editor<'_> {
    fn block(&mut self, block: &mut Block, pass: Pass) -> Result<()> {
        block.nodes.iter_mut().flat_map(|node| &mut node.blocks).try_for_each(|nested| self.block(nested, pass))?;
        let writes = |op: &Op| matches!(op.effect(), Effect::Write | Effect::Mutate) && !matches!(op, Op::SetField(_));
        for node in std::mem::take(&mut block.nodes) {
            if let Op::Constant(_) = node.op {
                block.nodes.push(node);
            } else if contains(&node, &writes) {
                self.finish_stretch(block, pass)?;
                block.nodes.push(node);
            } else {
                self.register(At { anchor: self.nodes.len(), is_original: true, index: self.nodes.len() }, node);
            }
        }
        self.finish_stretch(block, pass)
    }

    fn register(&mut self, at: At, node: Node) {
        self.producers.extend(node.outputs.iter().map(|&output| (output, at)));
        node.inputs.iter().for_each(|&input| self.add_user(input, at));
        self.nodes.push((at, node));
    }

    fn add_user(&mut self, value: ValueId, at: At) {
        // Constants have very many users, and no pass looks for them.
        if !self.constants.contains_key(&value) {
            self.users.entry(value).or_default().push(at);
        }
    }

    fn finish_stretch(&mut self, block: &mut Block, pass: Pass) -> Result<()> {
        for index in 0..self.nodes.len() {
            let (at, node) = &self.nodes[index];
            if node.outputs.iter().any(|output| self.uses[output.index()] > 0) {
                pass(self, *at)?;
            }
        }
        self.nodes.sort_by_key(|(at, _)| *at);
        block.nodes.extend(self.nodes.drain(..).map(|(_, node)| node));
        (self.producers, self.users) = Default::default();
        Ok(())
    }

    pub fn node(&self, at: At) -> &Node {
        &self.nodes[at.index].1
    }

    /// The first output. The node that a pass is called with has one, as has any primitive or fused step.
    pub fn output(&self, at: At) -> ValueId {
        self.node(at).outputs[0]
    }

    /// The node's inputs, if it is this primitive.
    pub fn inputs_of<const N: usize>(&self, at: At, op: impl Into<Primitive>) -> Option<[ValueId; N]> {
        self.node(at).inputs[..].try_into().ok().filter(|_| self.node(at).op.is(op))
    }

    /// As [`inputs_of`](Self::inputs_of), by name: `let dense::Linear { x, weight, .. } = e.named_inputs(at)?`.
    pub fn named_inputs<Named: Arguments<ValueId>>(&self, at: At) -> Option<Named> {
        self.node(at).op.is(Named::OP).then(|| Named::from_fn(|index| self.node(at).inputs[index]))
    }

    /// The region that the node runs, if it runs one.
    pub fn region(&self, at: At) -> Option<&Region> {
        self.node(at).op.as_fused::<RegionStep>().map(|step| &step.region)
    }

    /// The node that makes the value, if it is in this stretch.
    pub fn producer(&self, value: ValueId) -> Option<At> {
        self.producers.get(&value).copied()
    }

    /// The inputs of the value's producer, if that is this primitive.
    pub fn made_by<const N: usize>(&self, value: ValueId, op: impl Into<Primitive>) -> Option<[ValueId; N]> {
        self.inputs_of(self.producer(value)?, op)
    }

    /// How often the value is read, anywhere in the graph.
    pub fn use_count(&self, value: ValueId) -> usize {
        self.uses[value.index()] as usize
    }

    /// The nodes of this stretch that take the value, once for each time. There may be more uses elsewhere.
    pub fn users(&self, value: ValueId) -> &[At] {
        self.users.get(&value).map_or(&[], |users| users)
    }

    /// The one node that holds all the value's uses.
    pub fn only_user(&self, value: ValueId) -> Option<At> {
        let users = self.users(value);
        users
            .first()
            .copied()
            .filter(|first| users.len() == self.use_count(value) && users.iter().all(|user| user == first))
    }

    pub fn constant(&self, value: ValueId) -> Option<&Value> {
        self.constants.get(&value)
    }

    /// The value as a `T`, if it is a constant of that type: `e.get::<&Tensor>(weight)`.
    pub fn get<'v, T: FromValue<'v>>(&'v self, value: ValueId) -> Option<T> {
        self.constant(value)?.get().ok()
    }

    pub fn is_none(&self, value: ValueId) -> bool {
        self.constant(value).is_some_and(Value::is_none)
    }

    /// The value, if it is a constant real number, or a constant tensor of rank 0, which promotes no dtype either.
    pub fn number(&self, value: ValueId) -> Option<f64> {
        let number = match self.constant(value)? {
            Value::Tensor(tensor) if tensor.rank() == 0 => tensor.item().ok()?,
            other => other.as_scalar()?,
        };
        matches!(number, Scalar::Int(_) | Scalar::Float(_)).then(|| number.to())
    }

    pub fn fact(&self, value: ValueId) -> Fact {
        self.knowledge.facts[value.index()]
    }

    /// Whether the program can see the value's strides, which must then be those that the plain ops would give it.
    pub fn shows_strides(&self, value: ValueId) -> bool {
        self.knowledge.visible_strides[value.index()]
    }

    fn new_value(&mut self, fact: Fact) -> ValueId {
        self.knowledge.facts.push(fact);
        self.knowledge.visible_strides.push(false);
        self.uses.push(0);
        ValueId::new(self.uses.len() - 1)
    }

    pub fn add_constant(&mut self, value: impl Into<Value>) -> ValueId {
        let value = value.into();
        value.freeze();
        let id = self.new_value(Fact::of(&value));
        self.constants.insert(id, value.clone());
        self.new_constants.push(Node {
            op: Op::Constant(value),
            inputs: vec![],
            outputs: vec![id],
            blocks: vec![],
            source: SourceId(0),
        });
        id
    }

    /// Adds a node with one result just before `before`. Its inputs must be defined by then.
    pub fn insert(&mut self, before: At, op: Op, inputs: Vec<ValueId>) -> ValueId {
        debug_assert!(before.is_original, "nodes are inserted before original ones, in the order of their insertion");
        let (output, source) = (self.new_value(Fact::Unknown), self.node(before).source);
        inputs.iter().for_each(|input| self.uses[input.index()] += 1);
        let at = At { anchor: before.anchor, is_original: false, index: self.nodes.len() };
        self.register(at, Node { op, inputs, outputs: vec![output], blocks: Vec::new(), source });
        output
    }

    /// Gives a node a new op and inputs; it keeps its outputs. To fuse a chain, replace its last node: the rest die.
    pub fn replace(&mut self, at: At, op: Op, inputs: Vec<ValueId>) {
        for &input in &inputs {
            self.uses[input.index()] += 1;
            self.add_user(input, at);
        }
        let node = &mut self.nodes[at.index].1;
        node.op = op;
        let mut released: Vec<_> =
            std::mem::replace(&mut node.inputs, inputs).into_iter().map(|input| (input, at)).collect();
        while let Some((value, user)) = released.pop() {
            self.uses[value.index()] -= 1;
            if let Some(users) = self.users.get_mut(&value)
                && let Some(position) = users.iter().position(|&other| other == user)
            {
                users.swap_remove(position);
            }
            if let Some(producer) = self.producer(value).filter(|&producer| self.is_dead(producer)) {
                let node = &mut self.nodes[producer.index].1;
                released.extend(std::mem::take(&mut node.inputs).into_iter().map(|input| (input, producer)));
            }
        }
    }

    /// The nodes, to run in this order on `arguments`. None if one reads anything but a constant, an argument, or an earlier
    /// one's result.
    pub fn record(&self, nodes: &[At], arguments: &[ValueId]) -> Option<Replay> {
        let input = |&value: &ValueId| {
            let argument = || arguments.iter().position(|&argument| argument == value).map(ReplayInput::Argument);
            let result = || nodes.iter().position(|&at| self.output(at) == value).map(ReplayInput::Result);
            self.constant(value).cloned().map(ReplayInput::Constant).or_else(argument).or_else(result)
        };
        let node =
            |&at: &At| Some((self.node(at).op.clone(), self.node(at).inputs.iter().map(input).collect::<Option<_>>()?));
        Some(Replay { nodes: nodes.iter().map(node).collect::<Option<_>>()? })
    }

    /// A step that runs the region with the back end's kernel, or None if the back end declines it.
    pub fn prepare(&self, region: Region, replay: Replay) -> Result<Option<Op>> {
        let kernel = self.target.prepare(self.cx, &region)?;
        Ok(kernel.map(|kernel| Op::Fused(Arc::new(RegionStep { region, kernel, replay }))))
    }

    /// Puts the region in the place of the last of its nodes, and says whether it did: the back end may decline it.
    pub fn fuse(&mut self, region: Region, nodes: &[At], arguments: Vec<ValueId>) -> Result<bool> {
        let Some((replay, &last)) = self.record(nodes, &arguments).zip(nodes.last()) else { return Ok(false) };
        let Some(step) = self.prepare(region, replay)? else { return Ok(false) };
        self.replace(last, step, arguments);
        Ok(true)
    }

    /// Makes errors and profiles of the node at `at` point to the source line of `origin`.
    pub fn attribute_to(&mut self, at: At, origin: At) {
        self.nodes[at.index].1.source = self.node(origin).source;
    }

    fn is_dead(&self, at: At) -> bool {
        let node = self.node(at);
        node.op.effect().is_pure()
            && node.blocks.is_empty()
            && node.outputs.iter().all(|output| self.use_count(*output) == 0)
    }
}

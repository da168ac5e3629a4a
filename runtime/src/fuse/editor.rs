//! What a fusion pass sees of a graph: one stretch of one block in which nothing is written.
//!
//! So a pass may move any read within what it sees, and no read moves across a write.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use unjit_graph::{Effect, Primitive, SourceId, ValueId};

use super::{Packed, Pass};
use crate::ir::{Block, Graph, Node, Op, contains, use_counts};
use crate::passes::{Fact, remove_dead};
use crate::{Context, FromValue, Result, Value};

/// What is known about a graph's values, indexed by their ids. It lasts from one pass to the next.
pub(crate) struct Knowledge<'a> {
    pub cx: &'a Context<'a>,
    pub packed: &'a Packed,
    pub facts: Vec<Fact>,
    pub observed: Vec<bool>,
}

/// A node of the stretch. An earlier node compares as less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct At {
    /// The original node that it is, or that it was inserted before.
    anchor: usize,
    is_original: bool,
    index: usize,
}

pub(crate) struct Editor<'e, 'a> {
    pub cx: &'a Context<'a>,
    pub packed: &'a Packed,
    knowledge: &'e mut Knowledge<'a>,
    constants: FxHashMap<ValueId, Value>,
    new_constants: Vec<Node>,
    /// In the whole graph.
    uses: Vec<u32>,
    nodes: Vec<(At, Node)>,
    producers: FxHashMap<ValueId, At>,
    users: FxHashMap<ValueId, SmallVec<[At; 2]>>,
}

pub(super) fn run(graph: &mut Graph, knowledge: &mut Knowledge, pass: Pass) -> Result<()> {
    let constant =
        |node: &Node| if let Op::Constant(value) = &node.op { Some((node.outputs[0], value.clone())) } else { None };
    let mut editor = Editor {
        cx: knowledge.cx,
        packed: knowledge.packed,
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

impl Editor<'_, '_> {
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

    pub fn fact(&self, value: ValueId) -> Fact {
        self.knowledge.facts[value.index()]
    }

    /// Whether the program can see the value's strides, which must then be those that the plain ops would give it.
    pub fn is_observed(&self, value: ValueId) -> bool {
        self.knowledge.observed[value.index()]
    }

    fn new_value(&mut self, fact: Fact) -> ValueId {
        self.knowledge.facts.push(fact);
        self.knowledge.observed.push(false);
        self.uses.push(0);
        ValueId::new(self.uses.len() - 1)
    }

    pub fn add_constant(&mut self, value: impl Into<Value>) -> ValueId {
        let value = value.into();
        crate::model::freeze(&value);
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

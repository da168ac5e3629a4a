//! Reads a graph in the form that listings have, with names for values and an example for each parameter:
//!
//! ```text
//! (x: float32[2, 3], n: 4) {
//!   y = linear(x, float32[5, 3], None)
//!   yield y
//! }
//! ```
//!
//! Each element of a tensor is 2.

use std::collections::HashMap;
use std::sync::Arc;

use unjit_graph::{
    Block, Cell, Class, ClassId, DType, Float, Function, FunctionId, Graph, Heap, Literal, Node, Op, Parameter,
    Primitive, Program, Source, SourceId, StoredTensor, Type, ValueId,
};
use unjit_runtime::{Element, Method, Model, Options, Saved, Threads, Value, contiguous_strides, with_element};

/// A model whose one method is the graph, and the example arguments.
pub fn model(text: &str) -> (Model, Method, Vec<Value>) {
    let spaced: String =
        text.chars().flat_map(|c| if "()[]{}:=".contains(c) { [' ', c, ' '].to_vec() } else { vec![c] }).collect();
    let tokens = spaced.split([' ', '\n', ',']).filter(|token| !token.is_empty()).rev().collect();
    let mut parser = Parser { tokens, graph: Graph::default(), heap: Heap::default(), names: HashMap::new() };

    let (mut parameters, mut examples) = (vec![parser.define("self")], Vec::new());
    parser.expect("(");
    while !parser.eat(")") {
        let name = parser.next();
        parameters.push(parser.define(name));
        parser.expect(":");
        examples.push(parser.literal());
    }
    let body = parser.block(parameters);
    let Parser { graph: Graph { value_count, .. }, mut heap, .. } = parser;

    let arguments = Saved { heap: heap.clone(), items: examples }.values().unwrap();
    let parameter = Parameter { name: String::new(), ty: Type::Any, default: None };
    let parameters = vec![parameter; body.parameters.len()];
    let forward =
        Function { name: "forward".into(), parameters, result: Type::Any, graph: Graph { body, value_count } };
    let methods = [("forward".to_owned(), FunctionId(0))].into();
    let program = Program {
        marks_enums: true,
        keeps_gradients: true,
        saved_in_training: Vec::new(),
        cell_numbering: 0,
        functions: vec![forward],
        classes: vec![Class { name: "Test".into(), is_module: true, fields: Vec::new(), methods }],
        root: heap.add(Cell::Object { class: ClassId(0), fields: Vec::new() }),
        heap,
        sources: vec![Source::default()],
        inputs: None,
        extra_files: Default::default(),
    };
    program.verify().unwrap();
    let model =
        Model::new(Arc::new(program), Options { optimize: true, ..Options::plain(Threads::ONE, None) }).unwrap();
    let method = model.method("forward").unwrap();
    (model, method, arguments)
}

struct Parser<'t> {
    /// The next one is the last.
    tokens: Vec<&'t str>,
    graph: Graph,
    heap: Heap,
    names: HashMap<&'t str, ValueId>,
}

impl<'t> Parser<'t> {
    fn next(&mut self) -> &'t str {
        self.tokens.pop().expect("the graph ends early")
    }

    fn eat(&mut self, token: &str) -> bool {
        self.tokens.pop_if(|next| *next == token).is_some()
    }

    fn expect(&mut self, token: &str) {
        assert_eq!(self.next(), token);
    }

    fn until<T>(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        std::iter::from_fn(|| (!self.eat(end)).then(|| item(self))).collect()
    }

    fn define(&mut self, name: &'t str) -> ValueId {
        let value = self.graph.new_value();
        self.names.insert(name, value);
        value
    }

    fn block(&mut self, parameters: Vec<ValueId>) -> Block {
        self.expect("{");
        let mut nodes = Vec::new();
        while !self.eat("yield") {
            let outputs = self.until("=", Self::next);
            let op = op_named(self.next());
            self.expect("(");
            let inputs = self.until(")", |parser| parser.input(&mut nodes));
            let mut blocks = Vec::new();
            while let Some(&("(" | "{")) = self.tokens.last() {
                let names = if self.eat("(") { self.until(")", Self::next) } else { Vec::new() };
                let parameters = names.into_iter().map(|name| self.define(name)).collect();
                blocks.push(self.block(parameters));
            }
            let outputs = outputs.into_iter().map(|name| self.define(name)).collect();
            nodes.push(Node { op, inputs, outputs, blocks, source: SourceId(0) });
        }
        let results = self.until("}", |parser| parser.input(&mut nodes));
        Block { parameters, nodes, results }
    }

    /// A name, or a constant, whose node goes to `nodes`.
    fn input(&mut self, nodes: &mut Vec<Node>) -> ValueId {
        if let Some(&value) = self.tokens.last().and_then(|name| self.names.get(name)) {
            self.next();
            return value;
        }
        let (op, value) = (Op::Constant(self.literal()), self.graph.new_value());
        nodes.push(Node { op, inputs: Vec::new(), outputs: vec![value], blocks: Vec::new(), source: SourceId(0) });
        value
    }

    fn literal(&mut self) -> Literal {
        match self.next() {
            "None" => Literal::None,
            token @ ("True" | "False") => Literal::Bool(token == "True"),
            "[" => {
                let items = self.until("]", Self::literal);
                Literal::Cell(self.heap.add(Cell::List(items)))
            }
            token if token.starts_with('\'') => Literal::Str(token.trim_matches('\'').to_owned()),
            token => match DType::from_name(token) {
                Some(dtype) => self.tensor(dtype),
                None => token.parse().map_or_else(|_| Literal::Float(Float(token.parse().expect(token))), Literal::Int),
            },
        }
    }

    fn tensor(&mut self, dtype: DType) -> Literal {
        self.expect("[");
        let sizes: Vec<usize> = self.until("]", |parser| parser.next().parse().unwrap());
        let bytes = with_element!(dtype, T => bytemuck::bytes_of(&T::from_i64(2)).repeat(sizes.iter().product()));
        let (storage, strides) = (self.heap.add_storage(bytes), contiguous_strides(&sizes).to_vec());
        let tensor = StoredTensor {
            storage,
            dtype,
            sizes,
            strides,
            offset: 0,
            quantization: None,
            is_meta: false,
            requires_grad: false,
        };
        Literal::Cell(self.heap.add(Cell::Tensor(tensor)))
    }
}

fn op_named(name: &str) -> Op {
    let primitives = Primitive::all().map(Op::Primitive);
    let mut ops = [Op::If, Op::Loop, Op::MakeTuple, Op::MakeList, Op::Unpack].into_iter().chain(primitives);
    ops.find(|op| op.to_string() == name).unwrap_or_else(|| panic!("there is no op named {name}"))
}

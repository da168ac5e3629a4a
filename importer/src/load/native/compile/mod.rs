//! Compiles a function of saved code to SSA form.

mod calls;
mod control;
mod expressions;
mod overloads;
mod statements;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use unjit_graph::{Literal, Parameter, Type};

use super::library::{Defined, Library};
use super::syntax::{Def, Offset, Statement};
use super::{Code, types};
use crate::load::error::{Result, damaged};
use crate::module::{Block, Function, Kind, Location, Node, Variable};

/// An SSA value, and its type where it is used. An annotation can make that wider than at its definition.
#[derive(Clone)]
struct Value {
    id: usize,
    ty: Type,
}

impl Value {
    fn name(&self) -> String {
        self.id.to_string()
    }

    fn variable(&self) -> Variable {
        Variable { name: self.name(), ty: self.ty.clone() }
    }
}

#[derive(Clone)]
enum Binding<'a> {
    Value(Value),
    /// A function, by its qualified name.
    Function(String),
    /// The body of a fork.
    Closure(&'a Def<'a>),
}

/// A block under construction, with the names that it assigns.
#[derive(Default)]
struct Scope<'a> {
    names: IndexMap<&'a str, Binding<'a>, FxBuildHasher>,
    nodes: Vec<Node>,
}

struct Compiler<'a, 'l> {
    library: &'l mut Library<'a>,
    code: Code<'a>,
    /// The innermost is last. The first holds only the constants, each once.
    scopes: Vec<Scope<'a>>,
    constants: FxHashMap<(Literal, Type), usize>,
    value_count: usize,
    /// How many expressions are open.
    depth: usize,
    /// The place that new nodes and errors get.
    offset: Offset,
}

pub fn function(library: &mut Library<'_>, name: &str) -> Result<Function> {
    let Defined { code, def } = library.function_def(name).ok_or_else(|| damaged(format!("{name:?} is missing")))?;
    let signature = library.signature(name)?;
    let scopes = vec![Scope::default(), Scope::default()];
    let mut compiler = Compiler {
        library,
        code,
        scopes,
        constants: FxHashMap::default(),
        value_count: 0,
        depth: 0,
        offset: def.offset,
    };
    let (mut parameters, mut inputs) = (Vec::new(), Vec::new());
    for (parameter, argument) in def.parameters.iter().zip(&signature.arguments) {
        let value = compiler.new_value(argument.ty.clone())?;
        inputs.push(value.variable());
        compiler.bind(parameter.name, value);
        parameters.push(Parameter {
            name: argument.name.clone(),
            ty: argument.ty.clone(),
            default: argument.default.clone(),
        });
    }
    let result = compiler.body(&def.body, signature.returns.first())?;
    let nodes = compiler.scopes.into_iter().flat_map(|scope| scope.nodes).collect();
    Ok(Function { parameters, body: Block { inputs, nodes, outputs: vec![result.name()] } })
}

impl<'a> Compiler<'a, '_> {
    /// A function's statements. The last, and no other, is a `return`.
    fn body(&mut self, body: &'a [Statement<'a>], result: Option<&Type>) -> Result<Value> {
        let [statements @ .., Statement::Return(returned)] = body else {
            return self.fail("expected a final `return`");
        };
        self.statements(statements)?;
        let value = self.expression(returned, result)?;
        match result {
            Some(result) => self.annotated(value, result),
            None => Ok(value),
        }
    }

    fn fail<T>(&self, message: impl Into<String>) -> Result<T> {
        Err(self.code.error(self.offset, message))
    }

    fn scope(&mut self) -> &mut Scope<'a> {
        self.scopes.last_mut().expect("a function's own scopes are never closed")
    }

    fn bind(&mut self, name: &'a str, value: Value) {
        self.scope().names.insert(name, Binding::Value(value));
    }

    fn lookup(&self, name: &str) -> Option<&Binding<'a>> {
        self.scopes.iter().rev().find_map(|scope| scope.names.get(name))
    }

    fn variable(&self, name: &str) -> Result<Option<Value>> {
        let Some(Binding::Value(value)) = self.lookup(name) else { return Ok(None) };
        types::charge(&value.ty, self.library.budget, 0)?;
        Ok(Some(value.clone()))
    }

    fn new_value(&mut self, ty: Type) -> Result<Value> {
        types::charge(&ty, self.library.budget, 0)?;
        self.value_count += 1;
        Ok(Value { id: self.value_count, ty })
    }

    fn node(&mut self, kind: Kind, inputs: &[Value], outputs: Vec<Type>) -> Result<(Node, Vec<Value>)> {
        self.library.budget.spend_node()?;
        self.library.budget.spend(self.code.name.len() + size_of::<String>() * inputs.len())?;
        let outputs = outputs.into_iter().map(|ty| self.new_value(ty)).collect::<Result<Vec<_>>>()?;
        let node = Node {
            kind,
            inputs: inputs.iter().map(Value::name).collect(),
            outputs: outputs.iter().map(Value::variable).collect(),
            blocks: Vec::new(),
            location: Location { file: self.code.name.into(), line: self.offset, code: String::new() },
        };
        Ok((node, outputs))
    }

    fn emit_many(
        &mut self,
        kind: Kind,
        inputs: &[Value],
        outputs: Vec<Type>,
        blocks: Vec<Block>,
    ) -> Result<Vec<Value>> {
        let (node, outputs) = self.node(kind, inputs, outputs)?;
        self.scope().nodes.push(Node { blocks, ..node });
        Ok(outputs)
    }

    fn emit(&mut self, kind: Kind, inputs: &[Value], output: Type) -> Result<Value> {
        Ok(self.emit_many(kind, inputs, vec![output], Vec::new())?.remove(0))
    }

    fn builtin(&mut self, name: &str, inputs: &[Value], output: Type) -> Result<Value> {
        self.emit(Kind::Builtin(name.into()), inputs, output)
    }

    fn typed_constant(&mut self, literal: Literal, ty: Type) -> Result<Value> {
        let key = (literal, ty);
        if let Some(id) = self.constants.get(&key) {
            return Ok(Value { id: *id, ty: key.1 });
        }
        let kind = Kind::Constant(self.library.charged(key.0.clone())?);
        let (node, mut outputs) = self.node(kind, &[], vec![key.1.clone()])?;
        self.scopes[0].nodes.push(node);
        self.constants.insert(key, outputs[0].id);
        Ok(outputs.remove(0))
    }

    fn constant(&mut self, literal: Literal) -> Result<Value> {
        let ty = self.library.type_of(&literal, 0)?;
        self.typed_constant(literal, ty)
    }
}

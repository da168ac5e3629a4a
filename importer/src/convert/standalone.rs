//! Programs that come from no model.

use unjit_graph::{Cell, Class, ClassId, Function, FunctionId, Heap, Parameter, Program, Source, SourceId, Type};

use super::{Emitter, Var};

/// A module whose `forward` takes a tensor and returns what `build` makes of it. `heap` holds its constants.
pub fn standalone(name: &str, mut heap: Heap, build: impl for<'e> FnOnce(&'e Emitter, Var<'e>) -> Var<'e>) -> Program {
    let emitter = Emitter::new(SourceId(0));
    let body = emitter.block(2, |parameters| vec![build(&emitter, parameters[1])]);
    let parameter = |name: &str, ty| Parameter { name: name.into(), ty, default: None };
    let parameters = vec![parameter("self", Type::Class(name.into())), parameter("x", Type::Tensor)];
    let forward = Function { name: "forward".into(), parameters, result: Type::Tensor, graph: emitter.finish(body) };
    let methods = [(forward.name.clone(), FunctionId(0))].into();
    Program {
        root: heap.add(Cell::Object { class: ClassId(0), fields: Vec::new() }),
        functions: vec![forward],
        classes: vec![Class { name: name.into(), is_module: true, fields: Vec::new(), methods }],
        heap,
        sources: vec![Source { operator: name.into(), ..Source::default() }],
        inputs: None,
        marks_enums: true,
        keeps_gradients: true,
        saved_in_training: Vec::new(),
        cell_numbering: 0,
        extra_files: Default::default(),
    }
}

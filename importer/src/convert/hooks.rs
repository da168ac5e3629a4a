//! The `__call__` method of a module that has forward hooks.

use unjit_graph::{Function, FunctionId, Op, SourceId, Type};

use super::Emitter;
use crate::module::Class;

/// `method` finds a converted method of the class. A hook that returns None leaves the values as they are.
pub(super) fn call_with_hooks<'f>(
    class: &Class,
    method: impl Fn(&str) -> Option<(FunctionId, &'f Function)>,
) -> Option<Function> {
    let all = |names: &[String]| names.iter().map(|name| method(name)).collect::<Option<Vec<_>>>();
    let ((forward_id, forward), before, after) = (method("forward")?, all(&class.pre_hooks)?, all(&class.hooks)?);
    if (before.is_empty() && after.is_empty()) || forward.parameters.is_empty() {
        return None;
    }
    let e = Emitter::new(SourceId(0));
    let body = e.block(forward.parameters.len(), |parameters| {
        let (module, mut inputs) = (parameters[0], e.tuple(&parameters[1..]));
        for (function, hook) in &before {
            let changed = e.single(Op::Call { function: *function }, (module, inputs));
            let is_tuple = hook.result.alternatives().iter().any(|ty| ty.tuple_items().is_some());
            inputs = e.when(changed.is_none(), || inputs, || if is_tuple { changed } else { e.tuple(changed) });
        }
        let arguments = [vec![module], e.node(Op::Unpack, inputs, parameters.len() - 1, Vec::new())].concat();
        let mut output = e.single(Op::Call { function: forward_id }, arguments);
        for (function, _) in &after {
            output = e.single(Op::Call { function: *function }, (module, inputs, output)).or_else(|| output);
        }
        vec![output]
    });
    let last_result = after.iter().map(|(_, hook)| &hook.result).rfind(|result| **result != Type::None);
    Some(Function {
        name: format!("{}.__call__", class.name),
        parameters: forward.parameters.clone(),
        result: last_result.unwrap_or(&forward.result).clone(),
        graph: e.finish(body),
    })
}

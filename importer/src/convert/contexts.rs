//! `with` blocks: the mode that autocast sets, and what lets the runtime leave a block whose code raises.

use unjit_graph::ops::ScalarOp;
use unjit_graph::{Function, FunctionId, Op, Parameter, SourceId, Type};

use super::function::Converter;
use super::{Emitter, Var, autocast};

/// PyTorch's own managers change nothing that outlives a call here.
pub(super) fn needs_unwinding(class: &str) -> bool {
    !class.starts_with("__torch__.torch.")
}

/// The method that [`Class::UNWIND`](unjit_graph::Class::UNWIND) names.
pub(super) fn unwind_method(class: &str, exit: FunctionId) -> Function {
    let e = Emitter::new(SourceId(0));
    let body = e.block(2, |parameters| vec![e.single(Op::Call { function: exit }, (parameters[1], (), (), ()))]);
    let parameters = ["top", "manager"].map(|name| Parameter { name: name.into(), ty: Type::Any, default: None });
    Function {
        name: format!("{class}.__unwind__"),
        parameters: parameters.into(),
        result: Type::Any,
        graph: e.finish(body),
    }
}

impl<'e> Converter<'e, '_, '_> {
    /// `inputs` are those of a call of `__init__`.
    pub(super) fn note_autocast(&mut self, ty: &Type, inputs: &[Var<'e>]) {
        if let Type::Class(class) = ty
            && autocast::is_manager(class)
            && let Some(init) = self.shared.module.functions.get(&format!("{class}.__init__"))
        {
            let argument = |name: &str| {
                inputs.get(init.parameters.iter().position(|parameter| parameter.name == name)?)?.literal()
            };
            match autocast::setting(class, argument) {
                Some(setting) => _ = self.autocasts.insert(inputs[0].id, setting),
                None => _ = self.emitter.refuse("autocast with settings that are not constants"),
            }
        }
    }

    pub(super) fn enter(&mut self, ty: &Type, manager: Var<'e>) -> Var<'e> {
        let class = ty.to_string();
        self.outer_autocasts.push(self.mode.autocast);
        // A frozen model calls no `__init__`, and has its casts in it already.
        if let Some(&autocast::Setting::Sets(dtype)) = self.autocasts.get(&manager.id) {
            self.mode.autocast = dtype;
        }
        let entered = self.call_method(ty, "__enter__", &[manager]);
        if needs_unwinding(&class) {
            manager.apply(ScalarOp::Enter);
        }
        entered
    }

    pub(super) fn exit(&mut self, ty: &Type, manager: Var<'e>) -> Var<'e> {
        self.mode.autocast = self.outer_autocasts.pop().flatten();
        if needs_unwinding(&ty.to_string()) {
            manager.apply(ScalarOp::Leave);
        }
        let none = self.emitter.constant(());
        self.call_method(ty, "__exit__", &[manager, none, none, none])
    }
}

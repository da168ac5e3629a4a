//! Compiles calls: of the language's own forms, of functions and methods, and of operators.

use unjit_graph::{Literal, Type};

use super::overloads::{Given, matched};
use super::{Binding, Compiler, Value};
use crate::load::error::Result;
use crate::load::native::syntax::{CallArgument, Expression, Form};
use crate::load::native::{NEWEST_VERSION, packed, types, upgraders};
use crate::module::Kind;
use crate::schema::{Schema, catalog};

/// The operator that saved code calls by this name.
fn operator_name(path: &str) -> Option<String> {
    Some(match path {
        "int" => "aten::Int".into(),
        "float" => "aten::Float".into(),
        "bool" => "aten::Bool".into(),
        "print" => "prim::Print".into(),
        "str" | "sorted" => format!("aten::{path}"),
        _ => match path.strip_prefix("ops.") {
            Some(qualified) => qualified.replacen('.', "::", 1),
            None => format!("aten::{}", path.strip_prefix("torch.")?.rsplit('.').next()?),
        },
    })
}

fn positional<'a>(values: impl IntoIterator<Item = Value>) -> Vec<Given<'a>> {
    values.into_iter().map(|value| Given { keyword: None, value }).collect()
}

impl<'a> Compiler<'a, '_> {
    pub(super) fn call(
        &mut self,
        callee: &'a Expression<'a>,
        arguments: &'a [CallArgument<'a>],
        hint: Option<&Type>,
        wanted: usize,
    ) -> Result<Vec<Value>> {
        if let Some(function) = self.function_name(callee) {
            let (signature, given) = (self.library.signature(&function)?, self.given(arguments)?);
            self.library.require(&function)?;
            return Ok(vec![self.checked_call(Kind::CallFunction(function), &signature, &given)?]);
        }
        let value = match (self.global_name(callee), &callee.form) {
            (Some(path), _) if let Some(value) = self.special_form(&path, arguments)? => value,
            (Some(path), _) if let Some(operator) = operator_name(&path) => {
                return self.given(arguments).and_then(|given| self.operator(&operator, &given, wanted));
            }
            (_, Form::Attribute(object, method)) => self.method_call(object, method, arguments, hint)?,
            _ => return self.fail("this cannot be called"),
        };
        Ok(vec![value])
    }

    fn given(&mut self, arguments: &'a [CallArgument<'a>]) -> Result<Vec<Given<'a>>> {
        let given = |CallArgument { keyword, value }: &'a _| {
            Ok(Given { keyword: *keyword, value: self.expression(value, None)? })
        };
        arguments.iter().map(given).collect()
    }

    fn special_form(&mut self, path: &str, arguments: &'a [CallArgument<'a>]) -> Result<Option<Value>> {
        let code = self.code;
        let value = match (path, arguments) {
            ("annotate", [ty, value]) => {
                let ty = self.library.annotation(code, &ty.value)?;
                let value = self.expression(&value.value, Some(&ty))?;
                self.annotated(value, &ty)?
            }
            ("unchecked_cast", [ty, value]) => {
                let (ty, value) = (self.library.annotation(code, &ty.value)?, self.expression(&value.value, None)?);
                self.builtin("prim::unchecked_cast", &[value], ty)?
            }
            ("ops.prim.unchecked_unwrap_optional", [value]) => {
                let value = self.expression(&value.value, None)?;
                let ty = if let Type::Optional(inner) = &value.ty { inner } else { &value.ty }.clone();
                self.builtin("prim::unchecked_cast", &[value], ty)?
            }
            ("uninitialized", [ty]) => {
                let ty = self.library.annotation(code, &ty.value)?;
                self.builtin("prim::Uninitialized", &[], ty)?
            }
            ("isinstance", [value, types]) => {
                let value = self.expression(&value.value, None)?;
                let types = types.value.items().iter().map(|ty| self.library.annotation(code, ty));
                let types = types.collect::<Result<_>>()?;
                self.emit(Kind::IsInstance(types), &[value], Type::Bool)?
            }
            ("getattr", [object, name]) if let Some(name) = name.value.as_str() => {
                let object = self.expression(&object.value, None)?;
                self.attribute(object, name)?
            }
            ("fork" | "awaitable", [CallArgument { value: Expression { form: Form::Name(name), .. }, .. }])
                if let Some(&Binding::Closure(closure)) = self.lookup(name) =>
            {
                self.fork(closure)?
            }
            ("torch.device", [name]) if name.value.as_str().is_some() => self.constant(Literal::Device)?,
            _ if path.starts_with("__torch__.") => self.construction(path, arguments)?,
            _ => return Ok(None),
        };
        Ok(Some(value))
    }

    fn construction(&mut self, path: &str, arguments: &'a [CallArgument<'a>]) -> Result<Value> {
        let class = path.strip_suffix(".__new__");
        match self.library.named_type(class.unwrap_or(path), 0)? {
            Some(ty) if class.is_some() => self.emit(Kind::CreateObject, &[], ty),
            Some(ref ty @ Type::NamedTuple { ref fields, .. }) if fields.len() == arguments.len() => {
                let mut items = Vec::new();
                for (argument, (_, field)) in arguments.iter().zip(fields) {
                    let item = self.expression(&argument.value, Some(field))?;
                    items.push(self.annotated(item, field)?);
                }
                self.builtin("prim::TupleConstruct", &items, ty.clone())
            }
            _ => self.fail(format!("{path:?} cannot be called")),
        }
    }

    fn method_call(
        &mut self,
        object: &'a Expression<'a>,
        method: &str,
        arguments: &'a [CallArgument<'a>],
        hint: Option<&Type>,
    ) -> Result<Value> {
        let mut given = positional([self.expression(object, None)?]);
        given.extend(self.given(arguments)?);
        let values = || given.iter().map(|given| given.value.clone()).collect::<Vec<_>>();
        match (&given[0].value.ty, hint) {
            (Type::Class(name) | Type::Interface { name, .. }, _) => {
                let signature = self.library.signature(&format!("{name}.{method}"))?;
                self.checked_call(Kind::CallMethod(method.into()), &signature, &given)
            }
            (_, Some(list)) if method == "tolist" => self.builtin("prim::tolist", &values(), list.clone()),
            (Type::Opaque(_), _) => {
                self.emit(Kind::CallMethod(method.into()), &values(), packed::method_result(method))
            }
            (ty, _) => self.fail(format!("{ty} has no method {method:?}")),
        }
    }

    fn checked_call(&mut self, kind: Kind, signature: &Schema, given: &[Given<'_>]) -> Result<Value> {
        for argument in &signature.arguments {
            types::charge(&argument.ty, self.library.budget, 0)?;
        }
        let Some(found) = matched(signature, given, true) else {
            return self.fail(format!("the arguments do not fit {:?}", signature.name));
        };
        Ok(self.emit_match(kind, found)?.remove(0))
    }

    /// Takes the first overload that fits as it is, and failing that the first that fits with conversions.
    fn operator(&mut self, name: &str, given: &[Given<'_>], wanted: usize) -> Result<Vec<Value>> {
        if let [Given { value, .. }] = given
            && matches!(
                (name, &value.ty),
                ("aten::Int", Type::Int)
                    | ("aten::Float", Type::Float)
                    | ("aten::Bool", Type::Bool)
                    | ("aten::str", Type::Str)
            )
        {
            return Ok(vec![value.clone()]);
        }
        let custom = self.library.custom_schemas.iter().filter(|schema| schema.name == name);
        // The upgraders themselves are written with today's operators.
        let version = if self.code.name == upgraders::CODE.name { NEWEST_VERSION } else { self.library.version };
        for converts in [false, true] {
            for function in upgraders::candidates(name, version) {
                let signature = self.library.signature(&function)?;
                if let Some(found) = matched(&signature, given, converts) {
                    self.library.require(&function)?;
                    return self.emit_match(Kind::CallFunction(function), found);
                }
            }
            for schema in catalog::overloads(name).iter().chain(custom.clone()) {
                if let Some(found) = matched(schema, given, converts) {
                    return self.emit_match(Kind::Operator(schema.text.clone()), found);
                }
            }
        }
        // The converter reports it with every other missing operator, unless its branch is dead.
        let inputs: Vec<_> = given.iter().map(|given| given.value.clone()).collect();
        self.emit_many(Kind::Builtin(name.into()), &inputs, vec![types::unknown(); wanted], Vec::new())
    }

    pub(super) fn positional_operator(&mut self, name: &str, inputs: Vec<Value>) -> Result<Value> {
        let result = self.operator(name, &positional(inputs), 1)?.pop();
        result.map_or_else(|| self.fail(format!("{name} returns nothing")), Ok)
    }
}

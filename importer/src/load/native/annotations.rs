//! Turns annotations into types.

use unjit_graph::{Literal, Type};

use super::library::{Defined, Library};
use super::syntax::{Expression, Form, Statement};
use super::{Code, types};
use crate::load::error::Result;
use crate::load::limits::check_nesting;

/// How the names of libtorch's own classes begin.
pub const BUILTIN_CLASSES: &str = "__torch__.torch.classes.";

impl<'a> Library<'a> {
    pub fn annotation(&mut self, code: Code<'a>, annotation: &Expression<'a>) -> Result<Type> {
        self.nested_annotation(code, annotation, 0)
    }

    fn nested_annotation(&mut self, code: Code<'a>, annotation: &Expression<'a>, depth: usize) -> Result<Type> {
        check_nesting(depth)?;
        self.budget.spend(size_of::<Type>())?;
        let unknown = || code.error(annotation.offset, "this type is not known");
        let (generic, arguments) = match &annotation.form {
            Form::Literal(Literal::None) => return Ok(Type::None),
            Form::Index(generic, arguments) => (generic, &arguments[..]),
            _ => return self.named_type(&annotation.dotted_name().ok_or_else(unknown)?.1, depth)?.ok_or_else(unknown),
        };
        // The empty tuple's type is `Tuple[()]`.
        let arguments = if let [only] = arguments { only.items() } else { arguments };
        let arguments = arguments.iter().map(|argument| self.nested_annotation(code, argument, depth + 1));
        let mut arguments = arguments.collect::<Result<Vec<_>>>()?;
        let Form::Name(generic) = generic.form else { return Err(unknown()) };
        Ok(match (generic, arguments.len()) {
            ("Tuple", _) => Type::Tuple(arguments),
            ("Union", 1..) => types::union_of(arguments),
            ("Optional", 1) => types::union_of(vec![arguments.remove(0), Type::None]),
            ("List", 1) => Type::List(arguments.remove(0).into()),
            ("Dict", 2) => Type::Dict(arguments.remove(0).into(), arguments.remove(0).into()),
            ("Future" | "Await", 1) => Type::Future(arguments.remove(0).into()),
            ("Final", 1) => arguments.remove(0),
            ("RRef", 1) => Type::Opaque(generic.into()),
            _ => return Err(unknown()),
        })
    }

    pub fn named_type(&mut self, name: &str, depth: usize) -> Result<Option<Type>> {
        self.budget.spend(name.len())?;
        Ok(Some(match name {
            "Tensor" => Type::Tensor,
            "int" | "SymInt" | "ScalarType" | "Layout" | "MemoryFormat" | "QScheme" => Type::Int,
            "float" | "SymFloat" => Type::Float,
            "bool" | "SymBool" => Type::Bool,
            "complex" => Type::Complex,
            "number" | "Scalar" => Type::Number,
            "str" => Type::Str,
            "Device" => Type::Device,
            "NoneType" => Type::None,
            "Any" => Type::Any,
            "list" => Type::List(Type::Any.into()),
            "tuple" | "Generator" | "Stream" | "Storage" | "Capsule" | "PyObject" => Type::Opaque(name.into()),
            _ if name.starts_with(BUILTIN_CLASSES) => Type::Opaque(name.into()),
            _ => return self.defined_type(name, depth),
        }))
    }

    fn defined_type(&mut self, name: &str, depth: usize) -> Result<Option<Type>> {
        let Some(Defined { code, def }) = self.class_def(name) else { return Ok(None) };
        let (name, mut fields, mut methods) = (name.to_owned(), Vec::new(), Vec::new());
        match def.base {
            None | Some("Module") => {
                self.classes.entry(name.clone()).or_default();
                return Ok(Some(Type::Class(name)));
            }
            Some("Enum") => return Ok(Some(Type::Enum(name))),
            Some("NamedTuple" | "Interface" | "ModuleInterface") => {}
            Some(_) => return Err(code.error(def.offset, "TorchScript has no inheritance")),
        }
        for statement in &def.body {
            let member = match statement {
                Statement::Assign {
                    target: Expression { form: Form::Name(field), .. }, annotation: Some(ty), ..
                } => {
                    fields.push(((*field).into(), self.nested_annotation(code, ty, depth + 1)?));
                    field
                }
                Statement::Def(method) => {
                    methods.push(method.name.into());
                    method.name
                }
                _ => return Err(code.error(def.offset, "expected only fields and methods")),
            };
            self.budget.spend(size_of::<String>() + member.len())?;
        }
        let is_tuple = def.base == Some("NamedTuple");
        Ok(Some(if is_tuple { Type::NamedTuple { name, fields } } else { Type::Interface { name, methods } }))
    }

    /// An enum's members, with their values.
    pub fn members(&self, name: &str) -> Result<impl Iterator<Item = (&'a str, &'a Literal)> + use<'a>> {
        let def = self.class_def(name).map(|found| found.def).filter(|def| def.base == Some("Enum"));
        let body = def.map_or(&[][..], |def| &def.body);
        self.budget.spend(name.len() + body.len())?;
        Ok(body.iter().filter_map(|statement| match statement {
            Statement::Assign {
                target: Expression { form: Form::Name(member), .. },
                value: Some(Expression { form: Form::Literal(value), .. }),
                ..
            } => Some((*member, value)),
            _ => None,
        }))
    }
}

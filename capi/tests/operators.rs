//! Holds `include/unjit/torch/operators.inc`, the C++ declarations of the operators, to the operator table.

use std::collections::HashSet;

use unjit_graph::{Literal, Type};
use unjit_importer::operators::supported;
use unjit_importer::schema::{Argument, Schema};

const INTRODUCTION: &str = "\
// The operators that unjit runs, in libtorch's signatures, for tensor.hpp's methods and functions.hpp's functions.
// This file is made from the operator table: UPDATE_EXPECT=1 cargo test -p unjit-c
";
const MACROS: [&str; 6] = ["FACTORY", "FUNCTION", "IN_PLACE", "LIKE", "METHOD", "UNARY"];
/// The headers define these by hand, or leave them out since they would need a tensor's whole storage or its history.
const LEFT_OUT: &str = "as_strided as_strided_ as_strided_copy as_strided_scatter as_tensor cpu cuda detach_ index \
    index_put index_put_ is_contiguous is_leaf requires_grad_ resize_ resize_as_ retains_grad set_ tensor to";
/// Parts of the names of operators that a host cannot use: it holds no sparse tensors, and runs no backward formulas.
const FOR_MODELS_ONLY: [&str; 5] = ["sparse", "coalesce", "col_indices", "row_indices", "_backward"];
/// The arguments that are one `TensorOptions` in C++.
const OPTIONS: [&str; 4] = ["dtype", "layout", "device", "pin_memory"];

struct Parameter {
    ty: &'static str,
    name: String,
    default: Option<String>,
}

/// An overload as C++ declares it, apart from a first parameter that is `self`.
struct Declaration {
    parameters: Vec<Parameter>,
    /// What it passes for each argument of the schema.
    arguments: Vec<String>,
    has_options: bool,
}

/// The schema's own word for an argument's type, which tells a dtype or a memory format from an int.
fn spelled_type<'s>(schema: &'s Schema, argument: &Argument) -> &'s str {
    let words: Vec<_> = schema.text.split([' ', '(', ')', ',', '=']).collect();
    words.windows(2).skip(1).find(|pair| pair[1] == argument.name).map_or("", |pair| pair[0].trim_end_matches('?'))
}

fn cpp_type(ty: &Type, spelled: &str) -> Option<&'static str> {
    let (inner, is_optional) = if let Type::Optional(inner) = ty { (&**inner, true) } else { (ty, false) };
    let (plain, optional) = match (inner, spelled) {
        (Type::Tensor, _) => ("const Tensor&", "const optional<Tensor>&"),
        (Type::Number, _) => ("const Scalar&", "const optional<Scalar>&"),
        (Type::Int, "ScalarType") => ("ScalarType", "optional<ScalarType>"),
        (Type::Int, "MemoryFormat") => ("MemoryFormat", "optional<MemoryFormat>"),
        (Type::Int, "int" | "SymInt") => ("int64_t", "optional<int64_t>"),
        (Type::Float, _) => ("double", "optional<double>"),
        (Type::Bool, _) => ("bool", "optional<bool>"),
        (Type::Str, "str") => ("std::string_view", "optional<std::string_view>"),
        (Type::List(item), _) => match **item {
            Type::Int => ("IntArrayRef", "OptionalIntArrayRef"),
            Type::Float => ("ArrayRef<double>", "optional<ArrayRef<double>>"),
            Type::Tensor => ("TensorList", "optional<TensorList>"),
            _ => return None,
        },
        _ => return None,
    };
    Some(if is_optional { optional } else { plain })
}

fn cpp_literal(literal: &Literal, ty: &str) -> String {
    match literal {
        Literal::Bool(value) => value.to_string(),
        Literal::Int(code) if ty.contains("MemoryFormat") => format!("MemoryFormat({code})"),
        Literal::Int(code) if ty.contains("ScalarType") => format!("ScalarType({code})"),
        Literal::Int(value) => value.to_string(),
        Literal::Float(value) => format!("{:?}", value.0),
        Literal::Str(text) => format!("{text:?}"),
        Literal::Tuple(items) => {
            format!("{{{}}}", items.iter().map(|item| cpp_literal(item, ty)).collect::<Vec<_>>().join(", "))
        }
        _ => "{}".to_owned(),
    }
}

/// None if C++ has no type for one of the arguments.
fn declare(schema: &Schema, arguments: &[Argument]) -> Option<Declaration> {
    let has_options = OPTIONS.iter().all(|name| arguments.iter().any(|argument| argument.name == *name));
    let mut declared = Declaration { parameters: Vec::new(), arguments: Vec::new(), has_options };
    for argument in arguments {
        let (name, spelled) = (argument.name.as_str(), spelled_type(schema, argument));
        if has_options && name == "dtype" {
            let default = Some("{}".to_owned());
            declared.parameters.push(Parameter { ty: "TensorOptions", name: "options".to_owned(), default });
            declared.arguments.push(match &argument.default {
                Some(Literal::Int(code)) => format!("options.scalar_type_opt().value_or(ScalarType({code}))"),
                _ => "options.scalar_type_opt()".to_owned(),
            });
        } else if (has_options && OPTIONS.contains(&name)) || (spelled == "Generator" && argument.default.is_some()) {
            declared.arguments.push("nullopt".to_owned());
        } else {
            let ty = cpp_type(&argument.ty, spelled)?;
            let default = argument.default.as_ref().map(|literal| cpp_literal(literal, ty));
            declared.parameters.push(Parameter { ty, name: name.to_owned(), default });
            declared.arguments.push(name.to_owned());
        }
    }
    Some(declared)
}

/// The name in `argument.hpp` of the overload's result.
fn result_type(schema: &Schema, has_self: bool) -> Option<&'static str> {
    Some(match &schema.returns[..] {
        [Type::Tensor] => "Tensor",
        [Type::Tensor, Type::Tensor] => "Tensors2",
        [Type::Tensor, Type::Tensor, Type::Tensor] => "Tensors3",
        [Type::List(item)] if **item == Type::Tensor => "Tensors",
        [Type::Bool] if has_self => "Truth",
        _ => return None,
    })
}

/// Each list of types that some overload of a name can be called with already.
#[derive(Default)]
struct Calls(HashSet<(String, Vec<&'static str>)>);

impl Calls {
    /// Drops the defaults that C++ forbids or that would make a call ambiguous. It is false if no call is left.
    fn admit(&mut self, name: &str, has_self: bool, parameters: &mut [Parameter]) -> bool {
        let types: Vec<_> =
            has_self.then_some("const Tensor&").into_iter().chain(parameters.iter().map(|p| p.ty)).collect();
        let call = |count: usize| (name.to_owned(), types[..count + usize::from(has_self)].to_vec());
        let needed = parameters.iter().rposition(|parameter| parameter.default.is_none()).map_or(0, |last| last + 1);
        let taken = (needed..=parameters.len()).rfind(|&count| self.0.contains(&call(count)));
        let fewest = taken.map_or(needed, |count| count + 1);
        self.0.extend((fewest..=parameters.len()).map(call));
        parameters.iter_mut().take(fewest).for_each(|parameter| parameter.default = None);
        fewest <= parameters.len()
    }
}

fn line(schema: &Schema, calls: &mut Calls) -> Option<String> {
    let name = schema.name.strip_prefix("aten::").filter(|name| name.starts_with(char::is_lowercase))?;
    let (first, rest) = schema.arguments.split_first()?;
    let has_self = first.name == "self" && first.ty == Type::Tensor;
    let is_in_place = has_self && first.is_written && schema.returns == [Type::Tensor];
    let writes_elsewhere = rest.iter().any(|argument| argument.is_written) || (first.is_written && !is_in_place);
    if writes_elsewhere || schema.is_vararg || LEFT_OUT.split_whitespace().any(|left_out| left_out == name) {
        return None;
    }
    if FOR_MODELS_ONLY.iter().any(|part| name.contains(part)) || matches!(name, "indices" | "values") {
        return None;
    }
    let result = result_type(schema, has_self)?;
    let mut declared = declare(schema, if has_self { rest } else { &schema.arguments })?;
    calls.admit(name, has_self, &mut declared.parameters).then_some(())?;

    let spell = |Parameter { ty, name, default }: &Parameter| match default {
        Some(default) => format!("{ty} {name} = {default}"),
        None => format!("{ty} {name}"),
    };
    let parameters = declared.parameters.iter().map(spell).collect::<Vec<_>>().join(", ");
    if is_in_place {
        declared.arguments.insert(0, "*this".to_owned());
    }
    // The dot names the overload that has no name of its own.
    let (overload, arguments) = (format!("{name}, \".{}\"", schema.overload), declared.arguments.join(", "));
    Some(match (has_self, declared.has_options) {
        _ if is_in_place => format!("UNJIT_IN_PLACE({overload}, ({parameters}), ({arguments}))"),
        (true, _) if rest.is_empty() => format!("UNJIT_UNARY({result}, {overload})"),
        (true, _) if parameters.is_empty() => return None,
        (true, true) => format!("UNJIT_LIKE({overload}, ({parameters}), ({arguments}))"),
        (true, false) => format!("UNJIT_METHOD({result}, {overload}, ({parameters}), ({arguments}))"),
        (false, true) => format!("UNJIT_FACTORY({overload}, ({parameters}), ({arguments}))"),
        (false, false) => format!("UNJIT_FUNCTION({result}, {overload}, ({parameters}), ({arguments}))"),
    })
}

#[test]
fn the_header_lists_the_table() {
    let mut calls = Calls::default();
    let lines = supported().into_iter().filter_map(|schema| line(schema, &mut calls));
    let ending = MACROS.map(|name| format!("#undef UNJIT_{name}"));
    let text = format!("{INTRODUCTION}{}\n", lines.chain(ending).collect::<Vec<_>>().join("\n"));
    expect_test::expect_file!["../include/unjit/torch/operators.inc"].assert_eq(&text);
}

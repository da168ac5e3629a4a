//! TorchScript's static types. Graph values carry none; signatures, fields and `isinstance` do.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    Any,
    None,
    Bool,
    Int,
    Float,
    Complex,
    /// Any one of bool, int, float and complex.
    Number,
    Str,
    Device,
    Tensor,
    Optional(Box<Type>),
    Union(Vec<Type>),
    List(Box<Type>),
    Dict(Box<Type>, Box<Type>),
    Tuple(Vec<Type>),
    /// Its values are plain tuples.
    NamedTuple {
        name: String,
        fields: Vec<(String, Type)>,
    },
    /// Its values are tuples; see [`Literal::enum_member`](crate::Literal::enum_member).
    Enum(String),
    /// Forks run at once, so its values are the results themselves.
    Future(Box<Type>),
    /// A module or a script class, by qualified name.
    Class(String),
    /// Any class that has these methods.
    Interface {
        name: String,
        methods: Vec<String>,
    },
    /// A type that only operators look into, such as packed weights or a generator.
    Opaque(String),
}

impl Type {
    /// The types of a tuple's items, whether they are named or not.
    pub fn tuple_items(&self) -> Option<Vec<&Type>> {
        match self {
            Type::Tuple(items) => Some(items.iter().collect()),
            Type::NamedTuple { fields, .. } => Some(fields.iter().map(|(_, ty)| ty).collect()),
            _ => None,
        }
    }

    /// The types that a value of this type may have at run time, with unions and optionals opened.
    pub fn alternatives(&self) -> Vec<&Type> {
        match self {
            Type::Optional(inner) => [inner.alternatives(), vec![&Type::None]].concat(),
            Type::Union(members) => members.iter().flat_map(Type::alternatives).collect(),
            Type::Number => vec![&Type::Int, &Type::Float, &Type::Complex, &Type::Bool],
            other => vec![other],
        }
    }
}

impl std::fmt::Display for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let list = |types: &[Type]| types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ");
        match self {
            Type::Any => f.write_str("Any"),
            Type::None => f.write_str("None"),
            Type::Bool => f.write_str("bool"),
            Type::Int => f.write_str("int"),
            Type::Float => f.write_str("float"),
            Type::Complex => f.write_str("complex"),
            Type::Number => f.write_str("number"),
            Type::Str => f.write_str("str"),
            Type::Device => f.write_str("Device"),
            Type::Tensor => f.write_str("Tensor"),
            Type::Optional(inner) => write!(f, "Optional[{inner}]"),
            Type::Union(members) => write!(f, "Union[{}]", list(members)),
            Type::List(item) => write!(f, "List[{item}]"),
            Type::Dict(key, value) => write!(f, "Dict[{key}, {value}]"),
            Type::Tuple(items) => write!(f, "Tuple[{}]", list(items)),
            Type::Future(result) => write!(f, "Future[{result}]"),
            Type::NamedTuple { name, .. } | Type::Interface { name, .. } => f.write_str(name),
            Type::Enum(name) | Type::Class(name) | Type::Opaque(name) => f.write_str(name),
        }
    }
}

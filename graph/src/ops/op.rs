//! The ops that give a program its structure.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{ClassId, Form, FunctionId, Literal, Operation, Primitive, Type};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    Constant(Literal),
    If,
    Loop,
    Call {
        function: FunctionId,
    },
    /// An object whose fields are all None.
    NewObject {
        class: ClassId,
    },
    GetField {
        class: ClassId,
        field: usize,
    },
    SetField {
        class: ClassId,
        field: usize,
    },
    /// Whether the input has one of the types. An empty container matches any item type.
    IsInstance {
        types: Vec<Type>,
    },
    MakeTuple,
    MakeList,
    /// Its inputs are keys and values in turn.
    MakeDict,
    /// The items of a tuple or a list, which must have as many as the node has outputs.
    Unpack,
    /// What the importer could not convert. It is an error only where it cannot be ruled out.
    Unsupported {
        what: String,
    },
    Primitive(Primitive),
}

impl Operation for Op {
    fn form(&self) -> Form {
        let (inputs, outputs) = match self {
            Op::If => return Form::If,
            Op::Loop => return Form::Loop,
            Op::Constant(_) | Op::NewObject { .. } => (Some(0), Some(1)),
            Op::GetField { .. } | Op::IsInstance { .. } => (Some(1), Some(1)),
            Op::SetField { .. } => (Some(2), Some(0)),
            Op::Call { .. } | Op::MakeTuple | Op::MakeList | Op::MakeDict => (None, Some(1)),
            Op::Unpack => (Some(1), None),
            Op::Unsupported { .. } => (None, None),
            Op::Primitive(op) => (Some(op.signature().parameters.len()), Some(1)),
        };
        Form::Plain { inputs, outputs }
    }
}

impl Serialize for Primitive {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.signature().name)
    }
}

impl<'de> Deserialize<'de> for Primitive {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        static BY_NAME: LazyLock<HashMap<&str, Primitive>> =
            LazyLock::new(|| Primitive::all().map(|op| (op.signature().name, op)).collect());
        let name = String::deserialize(deserializer)?;
        let unknown = || serde::de::Error::custom(format!("the op {name:?} is unknown to this release"));
        BY_NAME.get(name.as_str()).copied().ok_or_else(unknown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_saved_name_means_one_primitive() {
        for op in Primitive::all() {
            let saved = serde_json::to_string(&op).unwrap();
            assert_eq!(serde_json::from_str::<Primitive>(&saved).unwrap(), op, "two primitives are saved as {saved}");
        }
    }
}

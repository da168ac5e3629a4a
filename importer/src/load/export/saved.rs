//! The JSON of an exported program, less what unjit has no use for. The names are those of `torch/_export/serde`.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use unjit_graph::{DType, Type};

use super::argument::Argument;
use super::json::{from_json, with_floats_quoted};
use crate::load::error::{LoadError, Result};
use crate::load::limits::Budget;
use crate::module::Location;

/// The major version of the schema, which torch has written since 2.6.
const SCHEMA_VERSION: u32 = 8;

#[derive(Deserialize)]
pub struct Program {
    pub graph_module: GraphModule,
    /// Its keys are expressions of symbols, such as `2*s0`.
    pub range_constraints: IndexMap<String, Range>,
    /// Python expressions that must hold of the arguments.
    #[serde(default)]
    pub guards_code: Vec<String>,
}

impl Program {
    pub fn parse(json: &[u8], budget: &Budget) -> Result<Program> {
        #[derive(Deserialize)]
        struct Header {
            schema_version: Version,
        }
        #[derive(Deserialize)]
        struct Version {
            major: u32,
        }
        budget.spend(json.len())?;
        let json = &with_floats_quoted(json);
        match from_json::<Header>(json, "its graph")?.schema_version.major {
            SCHEMA_VERSION => from_json(json, "its graph"),
            major if major < SCHEMA_VERSION => Err(LoadError::Unsupported("a program from torch 2.5 or older".into())),
            major => Err(LoadError::Unsupported(format!("a program in version {major} of torch.export's schema"))),
        }
    }
}

#[derive(Deserialize)]
pub struct Range {
    pub min_val: Option<i64>,
    pub max_val: Option<i64>,
}

#[derive(Deserialize)]
pub struct GraphModule {
    pub graph: Graph,
    pub signature: Signature,
    /// The first is the top module's.
    pub module_call_graph: Vec<ModuleCall>,
    #[serde(default)]
    pub treespec_namedtuple_fields: FxHashMap<String, NamedTuple>,
}

#[derive(Deserialize)]
pub struct ModuleCall {
    pub signature: Option<CallSignature>,
}

/// How the flat inputs and outputs of the graph nest. Each spec is JSON again.
#[derive(Deserialize)]
pub struct CallSignature {
    pub in_spec: String,
    pub out_spec: String,
    pub forward_arg_names: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub struct NamedTuple {
    pub field_names: Vec<String>,
}

#[derive(Deserialize)]
pub struct Graph {
    pub inputs: Vec<Argument>,
    pub outputs: Vec<Argument>,
    pub nodes: Vec<Node>,
    pub tensor_values: FxHashMap<String, TensorMeta>,
    pub sym_int_values: FxHashMap<String, Size>,
    pub sym_bool_values: FxHashMap<String, IgnoredAny>,
    #[serde(default)]
    pub sym_float_values: FxHashMap<String, IgnoredAny>,
}

impl Graph {
    /// The type of a single value that the graph defines or takes.
    pub fn type_of(&self, value: &Argument) -> Type {
        match value {
            Argument::Name(name) if self.sym_int_values.contains_key(name) => Type::Int,
            Argument::Name(name) if self.sym_bool_values.contains_key(name) => Type::Bool,
            Argument::Name(name) if self.sym_float_values.contains_key(name) => Type::Float,
            Argument::Name(_) => Type::Tensor,
            Argument::Constant(literal) => super::writer::type_of(literal),
            Argument::List(_) => Type::List(Box::new(Type::Tensor)),
            Argument::Graph(_) | Argument::Unsupported(_) => Type::Any,
        }
    }
}

#[derive(Deserialize)]
pub struct Node {
    /// As `torch.ops.aten.add.Tensor` or `_operator.mul`.
    pub target: String,
    /// An operator's arguments that have their defaults may be left out.
    pub inputs: Vec<NamedArgument>,
    pub outputs: Vec<Argument>,
    metadata: Metadata,
}

#[derive(Deserialize)]
pub struct NamedArgument {
    pub name: String,
    pub arg: Argument,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(default)]
    stack_trace: String,
}

/// The name that the catalog has for a target: `aten::add.Tensor` for `torch.ops.aten.add.Tensor`.
pub fn operator_name(target: &str) -> Option<String> {
    let name = target.strip_prefix("torch.ops.")?;
    Some(name.strip_suffix(".default").unwrap_or(name).replacen('.', "::", 1))
}

impl Node {
    /// The last frame of the traceback, which reads `File "model.py", line 7, in forward` above the line's code.
    pub fn location(&self) -> Location {
        let last_frame = || {
            let (_, frame) = self.metadata.stack_trace.rsplit_once("File \"")?;
            let (file, rest) = frame.split_once("\", line ")?;
            let (line, code) = (rest.split_once(',')?.0.parse().ok()?, rest.lines().nth(1).unwrap_or_default());
            Some(Location { file: file.into(), line, code: code.trim().into() })
        };
        last_frame().unwrap_or_default()
    }
}

#[derive(Deserialize)]
pub struct TensorMeta {
    pub dtype: ScalarType,
    pub sizes: Vec<Size>,
    pub strides: Vec<Size>,
    pub storage_offset: Size,
    pub requires_grad: bool,
}

/// Two sizes are equal for all arguments if they are equal here, since SymPy writes an expression in one way.
#[derive(Deserialize, PartialEq)]
pub enum Size {
    #[serde(rename = "as_int")]
    Fixed(i64),
    #[serde(rename = "as_expr")]
    Symbolic { expr_str: String },
}

/// A dtype by its number in the schema, which is not the number that operators take.
#[derive(Clone, Copy, Deserialize, PartialEq)]
pub struct ScalarType(u32);

impl ScalarType {
    /// An error names a dtype that unjit lacks.
    pub fn dtype(self) -> Result<DType, String> {
        Ok(match self.0 {
            1 => DType::U8,
            2 => DType::I8,
            3 => DType::I16,
            4 => DType::I32,
            5 => DType::I64,
            6 => DType::F16,
            7 => DType::F32,
            8 => DType::F64,
            10 => DType::C64,
            11 => DType::C128,
            12 => DType::Bool,
            13 => DType::BF16,
            9 => return Err("the dtype complex32".into()),
            28 => return Err("the dtype uint16".into()),
            29..=33 => return Err("a float8 dtype".into()),
            34 => return Err("the dtype uint32".into()),
            35 => return Err("the dtype uint64".into()),
            number => return Err(format!("the dtype number {number}")),
        })
    }
}

/// What each input and output of the graph is to the module, in their order.
#[derive(Deserialize)]
pub struct Signature {
    pub input_specs: Vec<InputSpec>,
    pub output_specs: Vec<OutputSpec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InputSpec {
    #[serde(alias = "constant_input")]
    UserInput {},
    Parameter {
        parameter_name: String,
    },
    Buffer {
        buffer_name: String,
        persistent: bool,
    },
    TensorConstant {
        tensor_constant_name: String,
    },
    CustomObj {
        arg: CustomObject,
    },
    /// It only orders the operators that have effects.
    Token {},
}

#[derive(Deserialize)]
pub struct CustomObject {
    class_fqn: String,
}

/// A tensor of the module.
pub struct Attribute<'a> {
    /// Its dotted name.
    pub path: &'a str,
    /// Whether `state_dict` lists it.
    pub is_weight: bool,
    pub is_buffer: bool,
}

impl InputSpec {
    pub fn attribute(&self) -> Option<Attribute<'_>> {
        let (path, is_weight) = match self {
            InputSpec::Parameter { parameter_name } => (parameter_name, true),
            InputSpec::Buffer { buffer_name, persistent } => (buffer_name, *persistent),
            InputSpec::TensorConstant { tensor_constant_name } => (tensor_constant_name, false),
            _ => return None,
        };
        Some(Attribute { path, is_weight, is_buffer: matches!(self, InputSpec::Buffer { persistent: true, .. }) })
    }

    pub fn custom_class(&self) -> Option<&str> {
        if let InputSpec::CustomObj { arg } = self { Some(&arg.class_fqn) } else { None }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputSpec {
    UserOutput {},
    /// The new contents of an attribute.
    #[serde(alias = "parameter_mutation")]
    BufferMutation {
        #[serde(alias = "parameter_name")]
        buffer_name: String,
    },
    /// The new contents of the graph's input of this name.
    UserInputMutation {
        user_input_name: String,
    },
    Token {},
    #[serde(rename = "loss_output", alias = "gradient_to_parameter", alias = "gradient_to_user_input")]
    ForTraining {},
}

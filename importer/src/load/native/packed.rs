//! Reads the objects of libtorch's own classes, in each of their saved versions, as the tuples that
//! [`crate::module`] describes.

use unjit_graph::{Literal, Type};

use super::annotations::BUILTIN_CLASSES;
use super::library::Library;
use super::types;
use super::values::Tree;
use crate::load::error::{LoadError, Result, damaged};
use crate::load::pickle::{Id, Value};

fn malformed() -> LoadError {
    damaged("packed weights are malformed")
}

/// What a method of packed weights returns.
pub fn method_result(method: &str) -> Type {
    let bias = || Type::Optional(Type::Tensor.into());
    match method {
        "unpack" => Type::Tuple(vec![Type::Tensor, bias()]),
        "weight" => Type::Tensor,
        "bias" => bias(),
        "stride" | "padding" | "output_padding" | "dilation" => Type::List(Type::Int.into()),
        "groups" => Type::Int,
        "transpose" => Type::Bool,
        _ => types::unknown(),
    }
}

impl Library<'_> {
    pub fn packed(&mut self, tree: Tree, class: &str, state: Id, depth: usize) -> Result<Literal> {
        let pickle = self.pickle(tree);
        match class.strip_prefix(BUILTIN_CLASSES).unwrap_or(class) {
            "quantized.Conv2dPackedParamsBase" => self.convolution(tree, state, 2, depth),
            "quantized.Conv3dPackedParamsBase" => self.convolution(tree, state, 3, depth),
            "quantized.LinearPackedParamsBase" => {
                let [weight, bias] = pickle.tuple_of(state)?;
                Ok(Literal::Tuple(vec![self.linear_weight(tree, weight, depth)?, self.value(tree, bias, depth + 1)?]))
            }
            "quantized.EmbeddingPackedParamsBase" => {
                let [_version, tensors, _, _] = pickle.tuple_of(state)?;
                self.values(tree, &pickle.tuple_of::<1>(tensors)?, depth).map(Literal::Tuple)
            }
            "rnn.CellParamsBase"
            | "mkldnn.ConvOpContext"
            | "xnnpack.Conv2dOpContext"
            | "xnnpack.TransposeConv2dOpContext"
            | "xnnpack.LinearOpContext" => self.value(tree, state, depth + 1),
            _ => Err(LoadError::Unsupported(format!("an object of the C++ class {class:?}"))),
        }
    }

    fn convolution(&mut self, tree: Tree, state: Id, rank: usize, depth: usize) -> Result<Literal> {
        let pickle = self.pickle(tree);
        // Versions 2 and 3 list: the rank, strides, paddings, dilations, output paddings, groups, and flags.
        let (weight, bias, settings) = match *pickle.items(state)? {
            [weight, bias, stride, padding, dilation, groups] => {
                let mut settings = vec![rank as i64];
                for list in [stride, padding, dilation] {
                    for tensor in pickle.items(list)? {
                        settings.extend(self.ints(tree, *tensor)?);
                    }
                }
                settings.extend(vec![0; rank].into_iter().chain(self.ints(tree, groups)?).chain([0]));
                (weight, Some(bias), settings)
            }
            [version, tensors, optional] if pickle.str(version).is_ok_and(|version| version == "2") => {
                let [settings, weight] = pickle.tuple_of(tensors)?;
                (weight, pickle.items(optional)?.first().copied(), self.ints(tree, settings)?)
            }
            [version, settings, tensors] if pickle[version] == Value::Int(3) => {
                let [_, weight, bias] = pickle.tuple_of(tensors)?;
                (weight, Some(bias), self.ints(tree, settings)?)
            }
            _ => return Err(malformed()),
        };
        let [_, lists @ .., groups, flags @ (0 | 1)] = &settings[..] else { return Err(malformed()) };
        if lists.len() != 4 * rank {
            return Err(malformed());
        }
        let list = |index| Literal::Tuple(lists[index * rank..][..rank].iter().copied().map(Literal::Int).collect());
        let (weight, bias) = (self.value(tree, weight, depth + 1)?, bias.map(|bias| self.value(tree, bias, depth + 1)));
        let bias = bias.transpose()?.unwrap_or(Literal::None);
        let (groups, is_transposed) = (Literal::Int(*groups), Literal::Bool(*flags == 1));
        self.charged(Literal::Tuple(vec![weight, bias, list(0), list(1), list(3), list(2), groups, is_transposed]))
    }
}

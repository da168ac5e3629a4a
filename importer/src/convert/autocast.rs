//! `with torch.autocast("cpu")`, by the rules of TorchScript's executor. They are not those of eager PyTorch.

use unjit_graph::ops::methods::{Container, Tensor, View};
use unjit_graph::{DType, Literal, Type};

use super::{Emitter, Var};
use crate::schema::Schema;

const IN_REDUCED_PRECISION: &str = "_convolution addbmm addmm addmv addr baddbmm bmm chain_matmul conv1d conv2d conv3d \
    conv_tbc conv_transpose1d convolution gru_cell linear lstm_cell matmul mm mv prelu rnn_relu_cell rnn_tanh_cell";
const IN_FULL_PRECISION: &str = "acos add addcdiv addcmul asin atan2 bilinear binary_cross_entropy_with_logits cdist cosh \
    cosine_embedding_loss cosine_similarity cross dist div dot equal erfinv exp expm1 frobenius_norm gelu group_norm \
    hinge_embedding_loss index_put kl_div l1_loss layer_norm log log10 log1p log2 logsumexp margin_ranking_loss \
    mse_loss mul multi_margin_loss multilabel_margin_loss native_layer_norm nll_loss nll_loss2d nuclear_norm pdist pow \
    reciprocal renorm rsqrt scatter_add sinh smooth_l1_loss soft_margin_loss softplus sub tan tensordot \
    triplet_margin_loss";
/// In full precision unless the call names a dtype.
const ACCUMULATING: &str = "cumprod cumsum log_softmax prod sum";

/// What a block does to the dtype that products run in.
#[derive(Clone, Copy)]
pub(super) enum Setting {
    /// It is for another device.
    Keeps,
    /// None turns autocast off.
    Sets(Option<DType>),
}

pub(super) fn is_manager(class: &str) -> bool {
    class.starts_with("__torch__.torch.") && class.contains(".amp.autocast_mode.") && class.ends_with(".autocast")
}

/// `argument` gives the constant that the manager was made with. None if one that matters is no constant.
pub(super) fn setting(class: &str, argument: impl Fn(&str) -> Option<Literal>) -> Option<Setting> {
    let is_for_cpu = match class {
        _ if class.contains(".cuda.amp.") => false,
        _ if class.contains(".cpu.amp.") => true,
        _ => argument("device_type")? == Literal::Str("cpu".into()),
    };
    if !is_for_cpu {
        return Some(Setting::Keeps);
    }
    Some(Setting::Sets(match (argument("enabled")?, argument("dtype")?) {
        (Literal::Bool(false), _) => None,
        (_, Literal::Int(code)) => Some(DType::from_code(code)?),
        _ => Some(DType::BF16),
    }))
}

/// The inputs of an operator, converted as autocast to the `reduced` dtype has them.
pub(super) fn cast_inputs<'e>(e: &'e Emitter, schema: &Schema, inputs: &[Var<'e>], reduced: DType) -> Vec<Var<'e>> {
    let is_in = |names: &str| names.split_whitespace().any(|name| schema.name.strip_prefix("aten::") == Some(name));
    let given = || schema.arguments.iter().zip(inputs);
    let names_dtype = given().any(|(argument, input)| argument.name == "dtype" && input.ty() != Some(Type::None));
    let (from, to) = match () {
        _ if schema.arguments.iter().any(|argument| argument.is_written) => return inputs.to_vec(),
        _ if is_in(IN_REDUCED_PRECISION) => (vec![DType::F32], reduced),
        _ if is_in(IN_FULL_PRECISION) || is_in(ACCUMULATING) && !names_dtype => {
            (vec![DType::F16, DType::BF16], DType::F32)
        }
        _ => return inputs.to_vec(),
    };
    let from = e.tuple(from.into_iter().map(|dtype| e.constant(dtype)).collect::<Vec<_>>());
    let cast = |x: Var<'e>| e.when(from.contains(x.dtype()), || x.to(to), || x);
    let convert = |&input: &Var<'e>| match input.ty() {
        Some(Type::Tensor) => cast(input),
        Some(Type::Optional(inner)) if *inner == Type::Tensor => e.when(input.is_none(), || input, || cast(input)),
        _ => input,
    };
    inputs.iter().map(convert).collect()
}

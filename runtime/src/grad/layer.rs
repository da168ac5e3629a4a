//! A product with a constant matrix. Its gradient is the product with the transposed one, which is packed once too.

use std::fmt;
use std::sync::Arc;

use unjit_graph::MAX_RANK;
use unjit_graph::ops::DenseOp;

use super::backward::Pull;
use super::node::{Backward, Edge, Form, Kind};
use super::tape::Tape;
use crate::backend::{Kernel, Layer, Product, Region, Target};
use crate::ir::{Fused, Node};
use crate::ops::conjugate::resolved;
use crate::{Context, Result, Tensor, Value};

/// `x @ weight.T + bias`.
struct Linear {
    weight: Tensor,
    bias: Option<Tensor>,
    /// None if the back end declined it.
    kernel: Option<Box<dyn Kernel>>,
}

impl Linear {
    fn new(cx: &Context, target: Target, weight: Tensor, bias: Option<Tensor>) -> Result<Arc<Linear>> {
        let layer = Layer {
            product: Product::Linear,
            weight: weight.clone(),
            scale: None,
            bias: bias.clone(),
            has_residual: false,
            precision: None,
            activation: None,
            ranks: 1..=MAX_RANK,
            keeps_strides: true,
        };
        Ok(Arc::new(Linear { weight, bias, kernel: target.prepare(cx, &Region::Layer(layer))? }))
    }
}

#[derive(Clone)]
pub(super) struct LinearStep {
    own: Arc<Linear>,
    /// The transposed product, and this one with no bias: the gradient of each is the other.
    gradients: [Arc<Linear>; 2],
}

impl LinearStep {
    /// `constants` has the value of each constant of the graph.
    pub fn replacing(cx: &Context, target: Target, node: &Node, constants: &[Option<Value>]) -> Result<Option<Self>> {
        let constant = |position: usize| constants[node.inputs.get(position)?.index()].as_ref();
        let is_packable = |weight: &&Tensor| {
            let is_wide = weight.dtype().is_float() && weight.dtype().size() >= 4;
            is_wide && weight.rank() == 2 && weight.numel() > 0 && !weight.repeats_elements()
        };
        let Some(matrix) = constant(1).and_then(Value::as_tensor).filter(is_packable) else { return Ok(None) };
        let fits = |bias: &Tensor| {
            bias.sizes() == &matrix.sizes()[..1] && bias.dtype() == matrix.dtype() && bias.is_contiguous()
        };
        let (weight, bias) = match constant(2) {
            _ if node.op.is(DenseOp::MatMul) => (matrix.transpose(0, 1)?, None),
            _ if !node.op.is(DenseOp::Linear) => return Ok(None),
            Some(Value::None) => (matrix.clone(), None),
            Some(Value::Tensor(bias)) if fits(bias) => (matrix.clone(), Some(bias.clone())),
            _ => return Ok(None),
        };
        let gradients =
            [Linear::new(cx, target, weight.transpose(0, 1)?, None)?, Linear::new(cx, target, weight.clone(), None)?];
        Ok(Some(LinearStep { own: Linear::new(cx, target, weight, bias)?, gradients }))
    }
}

impl Fused for LinearStep {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Value> {
        let Linear { weight, bias, kernel } = &*self.own;
        match kernel.as_ref().map(|kernel| kernel.run(cx, arguments)).transpose()?.flatten() {
            Some(result) => Ok(result),
            None => cx
                .op(DenseOp::Linear, &[resolved(cx, arguments[0].get()?)?.into(), weight.into(), bias.as_ref().into()]),
        }
    }
}

impl fmt::Display for LinearStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "differentiable_linear{:?}", self.own.weight.sizes())
    }
}

impl Backward for LinearStep {
    fn pull(&self, pull: &mut Pull) -> Result<()> {
        let [transposed, plain] = self.gradients.clone();
        let step = LinearStep { own: transposed.clone(), gradients: [plain, transposed] };
        let gradient = pull.tape.linear(&step, &pull.gradient().tensor()?.into())?;
        pull.give(0, pull.var(gradient))
    }
}

impl Tape<'_> {
    pub(super) fn linear(&self, step: &LinearStep, x: &Value) -> Result<Value> {
        let result = step.run(self.cx, &[x])?;
        if let Some(input) = self.edge_to_record(x.get()?) {
            Edge::new(Kind::step(step.clone()), [input], Form::of(result.get()?)).attach(result.get()?);
        }
        Ok(result)
    }
}

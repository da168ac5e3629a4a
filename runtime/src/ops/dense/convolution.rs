//! A convolution's arguments, and the sizes that follow from them.

use smallvec::SmallVec;
use unjit_cpu::window::{Axis, Window};

use super::check_dtypes;
use crate::backend::ConvShape;
use crate::{Context, Dims, Ints, Result, Tensor, Value, checked_numel};

/// Strides, paddings and dilations stay below this, so that kernels can multiply them by sizes.
const LARGEST_SETTING: i64 = i32::MAX as i64;

/// Each list has one entry for each axis, or one for them all.
#[derive(Clone, Debug)]
pub(crate) struct ConvSettings {
    pub stride: Ints,
    /// None pads so that the output is as large as the input.
    pub padding: Option<Ints>,
    pub dilation: Ints,
    pub groups: usize,
    /// Only a transposed convolution has one.
    pub output_padding: Option<Ints>,
}

/// The entry of a setting for one of `rank` axes.
pub(crate) fn per_axis(name: &str, setting: &[i64], rank: usize, axis: usize, least: i64) -> Result<usize> {
    ensure!(setting.len() == 1 || setting.len() == rank, "the {name} {setting:?} needs one entry, or {rank}");
    let entry = setting[axis.min(setting.len() - 1)];
    ensure!(
        (least..=LARGEST_SETTING).contains(&entry),
        "the {name} {setting:?} must lie between {least} and {LARGEST_SETTING}"
    );
    Ok(entry as usize)
}

impl ConvSettings {
    /// From the arguments of a convolution op that follow the bias.
    pub fn new(values: &[&Value]) -> Result<Self> {
        let padding = match values[1] {
            Value::Str(mode) if &**mode == "same" => None,
            Value::Str(mode) if &**mode == "valid" => Some(Ints::from_slice(&[0])),
            Value::Str(mode) => bail!("the padding {mode:?} is neither \"same\" nor \"valid\""),
            list => Some(list.get()?),
        };
        let output_padding = values.get(4).map(|value| value.get()).transpose()?;
        Ok(Self {
            stride: values[0].get()?,
            padding,
            dilation: values[2].get()?,
            groups: values[3].get()?,
            output_padding,
        })
    }

    /// How many channels go in and come out, with a weight of these sizes.
    pub fn channels(&self, weight: &[usize]) -> Result<[usize; 2]> {
        let groups = self.groups;
        ensure!(
            (3..=5).contains(&weight.len()),
            "a convolution's weight has three to five dimensions, not the sizes {weight:?}"
        );
        ensure!(
            groups > 0 && weight[0].is_multiple_of(groups),
            "a weight of sizes {weight:?} cannot form {groups} groups"
        );
        let all = checked_numel(&[weight[1], groups])?;
        Ok(if self.output_padding.is_some() { [weight[0], all] } else { [all, weight[0]] })
    }

    /// From the sizes of the input, which has a batch dimension, and of the weight.
    pub fn shape(&self, x: &[usize], weight: &[usize]) -> Result<ConvShape> {
        let [inputs, outputs] = self.channels(weight)?;
        let fits = x.len() == weight.len() && x[1] == inputs;
        ensure!(fits, "a weight of sizes {weight:?} in {} groups cannot convolve an input of sizes {x:?}", self.groups);
        ensure!(
            x[..2].contains(&0) || !x.contains(&0),
            "only the batch or the channels of an input may be empty, unlike {x:?}"
        );
        let axes = (2..x.len()).map(|dim| self.axis(x.len() - 2, dim - 2, x[dim], weight[dim]));
        let (axes, transposed) = (axes.collect::<Result<SmallVec<[Axis; 3]>>>()?, self.output_padding.is_some());
        let image = axes.iter().map(|axis| if transposed { axis.input } else { axis.output });
        // PyTorch gives no channels where none come in.
        let sizes: Dims = [x[0], if inputs == 0 { 0 } else { outputs }].into_iter().chain(image).collect();
        checked_numel(&sizes)?;
        Ok(ConvShape { window: Window::new(x[0], &axes), transposed, groups: self.groups, sizes })
    }

    fn axis(&self, rank: usize, axis: usize, size: usize, kernel: usize) -> Result<Axis> {
        let stride = per_axis("stride", &self.stride, rank, axis, 1)?;
        let dilation = per_axis("dilation", &self.dilation, rank, axis, 1)?;
        ensure!(kernel > 0, "a convolution's kernel cannot be empty");
        let reach = checked_numel(&[kernel - 1, dilation])? + 1;
        let Some(padding) = &self.padding else {
            ensure!(
                stride == 1 && self.output_padding.is_none(),
                "the padding \"same\" needs a plain convolution with stride 1"
            );
            return Ok(Axis { input: size, output: size, kernel, stride, dilation, padding: (reach - 1) / 2 });
        };
        let padding = per_axis("padding", padding, rank, axis, 0)?;
        let Some(extra) = &self.output_padding else {
            ensure!(
                size + 2 * padding >= reach,
                "a kernel that spans {reach} does not fit in a padded input of {}",
                size + 2 * padding
            );
            return Ok(Axis {
                input: size,
                output: (size + 2 * padding - reach) / stride + 1,
                kernel,
                stride,
                dilation,
                padding,
            });
        };
        let extra = per_axis("output padding", extra, rank, axis, 0)?;
        ensure!(extra < stride.max(dilation), "the output padding {extra} must be below the stride or the dilation");
        let input = (checked_numel(&[size, stride])? + reach + extra).saturating_sub(stride + 2 * padding);
        ensure!(input > 0, "the padding {padding} leaves a transposed convolution no output");
        Ok(Axis { input, output: size, kernel, stride, dilation, padding })
    }
}

impl ConvShape {
    /// That of a convolution with one tap, which keeps these sizes.
    pub fn pointwise(sizes: &[usize], groups: usize) -> Self {
        let pixels = sizes[0] * sizes[2..].iter().product::<usize>();
        let window = Window::new(1, &[Axis { input: pixels, output: pixels, ..Axis::UNIT }]);
        Self { window, transposed: false, groups, sizes: sizes.into() }
    }

    pub fn flops(&self, weights: usize) -> usize {
        self.window.output_pixels().saturating_mul(2 * weights)
    }
}

impl Context<'_> {
    /// The result has whichever of the two usual layouts suits the back end.
    pub(crate) fn convolution(
        &self,
        x: &Tensor,
        weight: &Tensor,
        bias: Option<&Tensor>,
        settings: &ConvSettings,
    ) -> Result<Tensor> {
        if x.rank() + 1 == weight.rank() {
            return self.convolution(&x.unsqueeze(0)?, weight, bias, settings)?.select(0, 0);
        }
        check_dtypes(x, [Some(weight), bias])?;
        let (shape, [_, outputs]) = (settings.shape(x.sizes(), weight.sizes())?, settings.channels(weight.sizes())?);
        ensure!(
            bias.is_none_or(|bias| bias.sizes() == [outputs]),
            "the bias {bias:?} does not suit {outputs} channels"
        );
        if shape.sizes.contains(&0) {
            return self.empty(&shape.sizes, x.dtype());
        }
        self.count_flops(shape.flops(weight.numel()));
        self.backend.convolution(x, weight, bias, &shape)
    }
}

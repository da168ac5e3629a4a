//! A convolution's arguments, and the sizes that follow from them.

use smallvec::SmallVec;
use unjit_kernels::window::{Axis, Window};

use crate::{Dims, Ints, Result, Value, checked_numel};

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
    /// From an op's arguments. Only a transposed convolution has an `output_padding`.
    pub fn new([stride, padding, dilation, groups]: [&Value; 4], output_padding: Option<&Value>) -> Result<Self> {
        let padding = match padding {
            Value::Str(mode) if &**mode == b"same" => None,
            Value::Str(mode) if &**mode == b"valid" => Some(Ints::from_slice(&[0])),
            Value::Str(mode) => bail!("the padding {mode:?} is neither \"same\" nor \"valid\""),
            list => Some(list.get()?),
        };
        let output_padding = output_padding.map(Value::get).transpose()?;
        Ok(Self { stride: stride.get()?, padding, dilation: dilation.get()?, groups: groups.get()?, output_padding })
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

/// The checked sizes of one convolution.
pub(crate) struct ConvShape {
    /// For a transposed convolution, that of the one which it transposes.
    pub window: Window,
    pub transposed: bool,
    pub groups: usize,
    /// Those of the result, with its batch dimension.
    pub sizes: Dims,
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

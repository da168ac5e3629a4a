//! Runs a `Map` as one generated kernel.

mod code;

use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};
use unjit_driver::Kernel;
use unjit_graph::DType;
use unjit_graph::ops::ElementwiseOp;

use super::Cuda;
use super::launch::{MOST_AXES, Out, Words, items};
use crate::backend::{Compiled, MapKernels};
use crate::expr::{Expression, Operand, OperandType, Program, Shape, Strength, broadcast_stride};
use crate::{Result, Tensor, memory_order};

/// A program's kernel on each device that has run it, by ordinal.
#[derive(Default)]
struct MapOnDevices(Mutex<SmallVec<[(usize, Kernel); 1]>>);

impl MapKernels for Cuda {
    fn map(&self, compiled: &Compiled, operands: &[Operand], shape: Shape) -> Result<Tensor> {
        let program = &compiled.program;
        // Traced models compute their sizes this way, and the host needs those.
        let is_on_host = operands.iter().filter_map(Operand::tensor).all(is_host_number);
        let Some(walk) = walk(program, operands, &shape).filter(|_| !is_on_host && code::has_kernel(program)) else {
            return self.host.map(compiled, operands, shape);
        };
        let result = self.output_with(program.dtype, &shape.sizes, shape.strides)?;
        if shape.numel == 0 {
            return Ok(result);
        }
        let mut described = Words::default();
        for operand in operands {
            described.0.extend(self.describe(operand)?);
        }
        let fault = program.may_fail().then(|| self.fault_word()).transpose()?;
        let kernel = self.map_kernel(compiled)?;
        self.launch(
            kernel,
            items(shape.numel),
            &[&Out(&result), &fault.as_ref().map(Out), &described, &walk, &shape.numel],
        )?;
        Ok(result)
    }
}

fn is_host_number(x: &Tensor) -> bool {
    x.rank() == 0 && x.is_on_host()
}

/// A `Walk` over the result's memory, of the operands that have dimensions. None if it has too many axes.
fn walk(program: &Program, operands: &[Operand], shape: &Shape) -> Option<Words> {
    let tensors: SmallVec<[&Tensor; 8]> = code::walked(program).filter_map(|at| operands[at].tensor()).collect();
    let width = 1 + tensors.len().max(1);
    let (mut words, mut rank) = (Words(smallvec![0; 1 + MOST_AXES * width]), 0);
    for dim in memory_order(&shape.sizes, &shape.strides).into_iter().filter(|&dim| shape.sizes[dim] > 1) {
        let strides = tensors.iter().map(|x| broadcast_stride(x, &shape.sizes, dim) as u64);
        let axes = &mut words.0[1..];
        if rank > 0
            && let [size, inner @ ..] = &mut axes[(rank - 1) * width..][..width]
            && strides.clone().zip(inner).all(|(stride, inner)| stride == inner.wrapping_mul(*size))
        {
            *size *= shape.sizes[dim] as u64;
        } else {
            let axis = axes.get_mut(rank * width..(rank + 1) * width)?;
            axis.iter_mut().zip([shape.sizes[dim] as u64].into_iter().chain(strides)).for_each(|(to, from)| *to = from);
            rank += 1;
        }
    }
    words.0[0] = rank.max(1) as u64;
    Some(words)
}

impl Cuda {
    /// An `Operand` of `kernels/map.cu`.
    fn describe(&self, operand: &Operand) -> Result<[u64; 3]> {
        let mut words = [0; 3];
        let mut keep = |bytes: &[u8]| bytemuck::cast_slice_mut(&mut words[1..])[..bytes.len()].copy_from_slice(bytes);
        match (operand, operand.ty()) {
            (Operand::Tensor(x), _) if is_host_number(x) => keep(x.raw()?),
            (Operand::Tensor(x), _) => words[0] = x.device_address(self.device)?,
            (Operand::Number(number), Some(ty)) => {
                with_element!(ty.dtype, T => keep(bytemuck::bytes_of(&number.to::<T>())))
            }
            _ => {}
        }
        Ok(words)
    }

    fn map_kernel(&self, compiled: &Compiled) -> Result<Kernel> {
        let MapOnDevices(kernels) = compiled.prepared.get_or_make(|| Ok(MapOnDevices::default()))?;
        let (ordinal, mut own) = (self.device.ordinal(), kernels.lock());
        if let Some((_, kernel)) = own.iter().find(|(device, _)| *device == ordinal) {
            return Ok(*kernel);
        }
        let kernel = self.generated_kernel(&code::source(&compiled.program), "map")?;
        own.push((ordinal, kernel));
        Ok(kernel)
    }
}

/// CUDA C that defines each name as a function of one float; with no map, the identity. None if a map needs the host.
pub(super) fn float_functions<'a>(maps: impl Iterator<Item = (&'a str, Option<&'a Expression>)>) -> Option<String> {
    let define = |(name, map): (&str, Option<&Expression>)| match map {
        Some(map) => code::float_function(name, &map.float32_program(1)?),
        None => Some(format!("float {name}(float x) {{ return x; }}\n")),
    };
    [Some(code::FUNCTIONS.to_owned())].into_iter().chain(maps.map(define)).collect()
}

/// The program of one op on tensors of one dtype, if it takes them.
fn program_of(op: ElementwiseOp, dtype: DType) -> Option<Program> {
    let operand = Some(OperandType { dtype, strength: Strength::Tensor });
    Expression::single(op).program(&vec![operand; op.signature().parameters.len()]).ok()
}

pub(super) fn runs_on_host(op: ElementwiseOp) -> bool {
    program_of(op, DType::F32).is_some_and(|program| !code::has_kernel(&program))
}

/// Some generated kernels, of each kind of dtype and with the functions that need the most registers.
pub(super) fn sample_sources() -> impl Iterator<Item = (String, String)> {
    use ElementwiseOp::{Gelu, Pow, Remainder, Tan};
    let samples = [(Gelu, DType::F16), (Remainder, DType::I32), (Tan, DType::F64), (Pow, DType::C128)];
    samples
        .into_iter()
        .filter_map(|(op, dtype)| Some((format!("map {op:?} {dtype}"), code::source(&program_of(op, dtype)?))))
}

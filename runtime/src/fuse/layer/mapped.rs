//! A convolution and the map after it.

use super::free_convolution;
use crate::Result;
use crate::backend::Region;
use crate::expr::{Expression, Term};
use crate::fuse::{At, Editor};
use crate::steps::MapStep;

pub(in crate::fuse) fn fuse_map_epilogue(e: &mut Editor, at: At) -> Result<()> {
    let Some(layer) = free_convolution(e, at).filter(|layer| !layer.has_residual) else { return Ok(()) };
    let result = e.output(at);
    let user = e.only_user(result).filter(|_| e.use_count(result) == 1);
    let Some((user, step)) = user.and_then(|user| Some((user, e.node(user).op.as_fused::<MapStep>()?))) else {
        return Ok(());
    };
    let mut arguments = e.node(user).inputs.clone();
    let own = arguments.iter().position(|&input| input == result);
    let Some(own) = own.filter(|_| !e.shows_strides(e.output(user))) else { return Ok(()) };

    // The convolution's result becomes the first operand, and its input the first argument.
    let mut map = Expression::default();
    let mut operands: Vec<_> = (0..arguments.len()).map(|operand| map.push(Term::Operand(operand))).collect();
    operands.swap(0, own);
    arguments.swap(0, own);
    map.append(step.map.expression(), &operands);
    arguments[0] = e.node(at).inputs[0];

    let region = Region::MappedLayer { layer: layer.clone(), map, operands: arguments.len() };
    if e.fuse(region, &[at, user], arguments)? {
        e.attribute_to(user, at);
    }
    Ok(())
}

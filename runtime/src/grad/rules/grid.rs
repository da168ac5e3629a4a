//! `grid_sample`, as a weighted sum of gathered pixels.

use unjit_graph::DType;
use unjit_graph::ops::Arguments;
use unjit_graph::ops::arguments::resample;
use unjit_graph::ops::methods::{Elementwise, Index, View};

use crate::Result;
use crate::grad::var::Var;

const NEAREST: i64 = 1;
const CUBIC: i64 = 2;
const ZEROS: i64 = 0;
const REFLECTION: i64 = 2;

/// One axis of the image.
#[derive(Clone, Copy)]
struct Axis {
    size: f64,
    padding: i64,
    align_corners: bool,
}

impl Axis {
    /// From -1 and 1 at the edges to the numbers of pixels.
    fn place(self, coordinate: Var) -> Var {
        if self.align_corners {
            (coordinate + 1.0) / 2.0 * (self.size - 1.0)
        } else {
            ((coordinate + 1.0) * self.size - 1.0) / 2.0
        }
    }

    /// Brings a place into the image, unless zeros lie around that.
    fn fold(self, mut place: Var) -> Var {
        if self.padding == REFLECTION {
            let (edge, span) = if self.align_corners { (0.0, self.size - 1.0) } else { (-0.5, self.size) };
            if span > 0.0 {
                let turned = place.lt(edge).select_where(edge - place, place - edge);
                let (rest, is_even) = (turned.fmod(span), (turned / span).floor().fmod(2).eq(0));
                place = is_even.select_where(rest + edge, (span + edge) - rest);
            }
        }
        if self.padding == ZEROS { place } else { place.clamp(0.0, self.size - 1.0) }
    }

    /// The pixels around each place, with their weights.
    fn taps<'t>(self, coordinate: Var<'t>, mode: i64) -> Vec<(Var<'t>, Var<'t>)> {
        const SLOPE: f64 = -0.75;
        let place = if mode == CUBIC { self.place(coordinate) } else { self.fold(self.place(coordinate)) };
        let (pixel, share) = (place.floor(), place - place.floor());
        let near = |x: Var<'t>| ((SLOPE + 2.0) * x - (SLOPE + 3.0)) * x * x + 1.0;
        let far = |x: Var<'t>| (((x - 5.0) * x + 8.0) * x - 4.0) * SLOPE;
        match mode {
            NEAREST => vec![(place.round(), place * 0.0 + 1.0)],
            CUBIC => {
                let weights = [far(share + 1.0), near(share), near(1.0 - share), far(2.0 - share)];
                (-1..).zip(weights).map(|(step, weight): (i32, _)| (self.fold(pixel + step), weight)).collect()
            }
            _ => vec![(pixel, 1.0 - share), (pixel + 1.0, share)],
        }
    }
}

pub(super) fn sample<'t>(arguments: &[Var<'t>]) -> Result<Var<'t>> {
    let resample::GridSample { x, grid, mode, padding, align_corners } = Arguments::from_fn(|at| arguments[at]);
    let (sizes, points) = (x.shape()?, grid.shape()?);
    let coordinates = grid.to(x.element_type()?.promote(DType::F32)).flatten(1, -2).unsqueeze(1);
    // The number of a pixel and its weight, for each corner of the box around a point.
    let mut corners = vec![(x.scope.var(0), x.scope.var(1.0))];
    for (dim, &size) in sizes.iter().enumerate().skip(2) {
        let axis = Axis { size: size as f64, padding: padding.get()?, align_corners: align_corners.get()? };
        let inside = |(pixel, weight): (Var<'t>, Var<'t>)| {
            let is_inside = pixel.ge(0).logical_and(pixel.lt(size));
            (is_inside.select_where(pixel, 0).to(DType::I64), is_inside.select_where(weight, 0))
        };
        let taps: Vec<_> =
            axis.taps(coordinates.select(-1, sizes.len() - 1 - dim), mode.get()?).into_iter().map(inside).collect();
        let extend = |&(number, product): &(Var<'t>, Var<'t>)| {
            taps.iter().map(move |&(pixel, weight)| (number * size + pixel, weight * product))
        };
        corners = corners.iter().flat_map(extend).collect();
    }
    let (pixels, channels) = (x.flatten(2, -1), sizes[1] as i64);
    let terms =
        corners.into_iter().map(|(number, weight)| pixels.gather(2, number.expand([-1, channels, -1])) * weight);
    let sum = terms.reduce(|sum, term| sum + term).unwrap_or(x);
    Ok(sum.reshape([&sizes[..2], &points[1..points.len() - 1]].concat()))
}

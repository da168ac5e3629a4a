//! Resizing, grid sampling, and torchvision's operators on boxes.

use unjit_graph::Type;
use unjit_graph::ops::{ContainerOp, DetectOp, ResampleOp, ScalarOp, TensorOp};

use super::Table;
use crate::convert::{Builder, Var};

/// A list with an item for each dimension after the second, from such a list or from one item.
fn per_dimension<'b>(b: &'b Builder, index: usize) -> Var<'b> {
    let is_list = matches!(&b.schema.arguments[index].ty, Type::Optional(ty) if matches!(**ty, Type::List(_)));
    let count = || b.at(0).apply(TensorOp::Rank).op(ScalarOp::Sub, 2);
    if is_list { b.at(index) } else { b.list(b.at(index)).op(ContainerOp::Repeat, count()) }
}

/// `F.interpolate` as old files have it, where the scale only finds the sizes unless that is turned off.
fn old_interpolate<'b>(b: &'b Builder, mode: &str, align_corners: bool) -> Var<'b> {
    let (x, mode) = (b.at(0), b.arg_or("mode", mode));
    let scaled = || {
        let scales = per_dimension(b, 2);
        b.call("prim::rangelist", scales.apply(ContainerOp::Length)).map_items(|dim| {
            x.op(TensorOp::Size, dim.op(ScalarOp::Add, 2)).op(ScalarOp::Mul, scales.item(dim)).apply(ScalarOp::ToInt)
        })
    };
    let sizes = b.when(b.at(1).is_none(), scaled, || per_dimension(b, 1));
    let scales = b.when(b.arg_or("recompute_scale_factor", ()).equals(false), || b.at(2), || b.constant(()));
    let align_corners = b.arg_or("align_corners", align_corners).or_else(|| b.constant(false));
    let modes = b.tuple(("nearest", "linear", "bilinear", "trilinear", "bicubic"));
    let resized = || {
        let mode =
            b.tuple(("nearest", "linear", "linear", "linear", "cubic")).item(modes.op(ContainerOp::IndexOf, mode));
        x.op(ResampleOp::Resize, (sizes, scales, mode, align_corners, false))
    };
    let pooled = |rank: i64| b.call(&format!("adaptive_avg_pool{rank}d"), (x, sizes));
    let has = |count: i64| sizes.apply(ContainerOp::Length).equals(count);
    b.when(mode.equals("area"), || b.when(has(1), || pooled(1), || b.when(has(2), || pooled(2), || pooled(3))), resized)
}

pub(super) fn register(t: &mut Table) {
    for (names, mode) in [
        ("upsample_nearest1d upsample_nearest2d upsample_nearest3d", "nearest"),
        ("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d", "nearest-exact"),
        ("upsample_linear1d upsample_bilinear2d upsample_trilinear3d _upsample_bilinear2d_aa", "linear"),
        ("upsample_bicubic2d _upsample_bicubic2d_aa", "cubic"),
        ("_upsample_lanczos2d_aa", "lanczos"),
    ] {
        for name in names.split_whitespace() {
            t.row(&format!("{name} {name}.vec"), move |b| {
                let scales = b.try_arg("scale_factors").unwrap_or_else(|| {
                    let names = ["scales", "scales_d", "scales_h", "scales_w"];
                    b.tuple(names.iter().filter_map(|name| b.try_arg(name)).collect::<Vec<_>>())
                });
                let (align_corners, antialias) = (b.arg_or("align_corners", false), name.ends_with("_aa"));
                b.at(0).op(ResampleOp::Resize, (b.arg("output_size"), scales, mode, align_corners, antialias))
            });
        }
    }
    t.rows_where("__interpolate __upsample __upsample_nearest", |_| true, |b| old_interpolate(b, "nearest", false));
    t.rows_where("__upsample_bilinear", |_| true, |b| old_interpolate(b, "bilinear", true));

    let samplers = "grid_sampler grid_sampler_2d grid_sampler_3d _grid_sampler_2d_cpu_fallback";
    t.direct(samplers, ResampleOp::GridSample, "input grid interpolation_mode padding_mode align_corners");
    t.direct("affine_grid_generator", ResampleOp::AffineGrid, "theta size align_corners");
    t.row("torchvision::deform_conv2d", |b| {
        // The sizes of the weight and the offsets say as much.
        b.ignore("groups offset_groups");
        let [x, weight, offsets, mask, bias] = b.args("input weight offset mask bias");
        let mask = b.when(b.arg("use_mask"), || mask, || b.constant(()));
        let [stride, padding, dilation] =
            ["stride", "pad", "dilation"].map(|name| b.args::<2>(&format!("{name}_h {name}_w")));
        x.op(ResampleOp::DeformableConvolution, (weight, offsets, mask, bias, stride, padding, dilation))
    });

    t.direct("torchvision::nms", DetectOp::SuppressOverlaps, "dets scores iou_threshold");
    t.direct("torchvision::box_iou_rotated", DetectOp::RotatedOverlap, "boxes1 boxes2");
    t.row("torchvision::roi_align torchvision::ps_roi_align torchvision::roi_pool torchvision::ps_roi_pool", |b| {
        let ([x, regions, scale], bins) =
            (b.args("input rois spatial_scale"), b.args::<2>("pooled_height pooled_width"));
        let position_sensitive = b.schema.name.contains("::ps_");
        let Some(samples) = b.try_arg("sampling_ratio") else {
            return x.op(DetectOp::RegionPool, (regions, scale, bins, position_sensitive));
        };
        let aligned = b.arg_or("aligned", true);
        let results = x.op(DetectOp::RegionAlign, (regions, scale, bins, position_sensitive, samples, aligned));
        if position_sensitive { results } else { results.item(0) }
    });
}

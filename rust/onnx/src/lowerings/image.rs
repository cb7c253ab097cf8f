//! Sampling and detection.

use super::linear::window;
use super::prelude::*;

pub const OPS: &[Lowering] = &[
    ("AffineGrid", affine_grid),
    ("Col2Im", col2im),
    ("DeformConv", deform_conv),
    ("GridSample", grid_sample),
    ("MaxRoiPool", max_roi_pool),
    ("NonMaxSuppression", non_max_suppression),
    ("RoiAlign", roi_align),
    ("com.microsoft.GridSample", grid_sample),
];

fn affine_grid(n: &mut Site) -> Result<()> {
    let align_corners = n.attrs.take_or("align_corners", false)?;
    n.give(
        n.input(0)?
            .op("affine_grid")
            .with("size", n.input(1)?)
            .with("align_corners", align_corners),
    )
}

fn col2im(n: &mut Site) -> Result<()> {
    let window = window(n)?;
    let image = n.input(0)?.op("columns_to_image").with("size", n.input(1)?);
    n.give(image.with("kernel_shape", n.input(2)?).with_all(window))
}

fn deform_conv(n: &mut Site) -> Result<()> {
    // The weights have this shape.
    n.attrs.take::<Option<Vec<i64>>>("kernel_shape")?;
    let attrs = window(n)?
        .with("groups", n.attrs.take_or("group", 1i64)?)
        .with("offset_groups", n.attrs.take_or("offset_group", 1i64)?);
    n.give(n.input(0)?.op("deformable_conv").and_all(&n.inputs(1)).with_all(attrs))
}

fn grid_sample(n: &mut Site) -> Result<()> {
    let modes = [
        ("linear", "linear"),
        ("bilinear", "linear"),
        ("nearest", "nearest"),
        ("cubic", "cubic"),
        ("bicubic", "cubic"),
    ];
    let mode = n.attrs.choice("mode", &modes)?;
    let (coordinates, mirror) = match n.attrs.take_or("align_corners", false)? {
        true => ("centres", "reflect"),
        false => ("sides", "symmetric"),
    };
    let edge = n.attrs.choice(
        "padding_mode",
        &[("zeros", "constant"), ("border", "border"), ("reflection", mirror)],
    )?;
    let attrs = attrs! { mode: mode, edge: edge, coordinates: coordinates };
    n.give(n.input(0)?.op("grid_sample").and(n.input(1)?).with_all(attrs))
}

fn max_roi_pool(n: &mut Site) -> Result<()> {
    let attrs = attrs! { size: n.attrs.take::<Attr>("pooled_shape")?, scale: n.attrs.take_or("spatial_scale", 1.0f32)? };
    n.give(n.input(0)?.op("roi_max_pool").and(n.input(1)?).with_all(attrs))
}

fn non_max_suppression(n: &mut Site) -> Result<()> {
    let centres = n.attrs.take_or("center_point_box", false)?;
    let kept = n.input(0)?.op("non_max_suppression").and(n.input(1)?).with("centres", centres);
    n.give(
        kept.with("limit", n.optional(2))
            .with("iou_threshold", n.optional(3))
            .with("score_threshold", n.optional(4)),
    )
}

fn roi_align(n: &mut Site) -> Result<()> {
    let coordinates = if n.opset < 16 { "output_half_pixel" } else { "half_pixel" };
    let attrs = attrs! {
        size: [n.attrs.take_or("output_height", 1i64)?, n.attrs.take_or("output_width", 1i64)?],
        scale: n.attrs.take_or("spatial_scale", 1.0f32)?,
        samples: n.attrs.take_or("sampling_ratio", 0i64)?.max(0),
        mode: n.attrs.take::<Attr>("mode")?,
        coordinates: n.attrs.take_or("coordinate_transformation_mode", coordinates.to_owned())?,
    };
    n.give(n.input(0)?.op("roi_align").and(n.input(1)?).and(n.input(2)?).with_all(attrs))
}

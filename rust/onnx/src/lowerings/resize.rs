//! Resize, and Upsample before it.

use super::prelude::*;

pub const OPS: &[Lowering] = &[("Resize", resize), ("Upsample", upsample)];

/// ONNX's attributes, and the op's names for them.
const RENAMED: [(&str, &str); 9] = [
    ("antialias", "antialias"),
    ("axes", "axes"),
    ("coordinate_transformation_mode", "coordinates"),
    ("cubic_coeff_a", "cubic_a"),
    ("exclude_outside", "exclude_outside"),
    ("extrapolation_value", "fill"),
    ("keep_aspect_ratio_policy", "aspect"),
    ("mode", "mode"),
    ("nearest_mode", "rounding"),
];

fn resize(n: &mut Site) -> Result<()> {
    if n.opset < 11 {
        return upsample(n);
    }
    let mut y = n.input(0)?.op("resize");
    // In ONNX, antialiasing concerns the linear and cubic modes only.
    if n.attrs.peek::<String>("mode").is_none_or(|mode| mode == "nearest") {
        n.attrs.take::<Attr>("antialias")?;
    }
    for (theirs, ours) in RENAMED {
        y = y.with(ours, n.attrs.take::<Attr>(theirs)?);
    }
    n.give(y.with("roi", n.optional(1)).with("scales", n.optional(2)).with("sizes", n.optional(3)))
}

/// These opsets leave the sampling unstated. This is how onnxruntime reads them.
fn upsample(n: &mut Site) -> Result<()> {
    let mode = n.attrs.take_or("mode", String::from("nearest"))?;
    let scales = if n.opset < 7 {
        let (height, width): (f64, f64) =
            (n.attrs.take("height_scale")?, n.attrs.take("width_scale")?);
        [1.0, 1.0, height, width].into()
    } else {
        n.input_or_attr(1, 9, "scales")?
    };
    let y = n.input(0)?.op("resize").with("scales", scales);
    let y = y.with("mode", if mode == "bilinear" { "linear" } else { &mode });
    n.give(y.with("coordinates", "asymmetric").with("rounding", "ceil_if_shrinking"))
}

//! Resizing, sampling and detection.

mod columns;
mod grid;
mod resize;
mod resize_taps;
mod roi;
mod sampler;
mod suppression;

use tenvoy_tensor::Entry;

pub const OPS: &[Entry] = &[
    ("affine_grid", grid::affine_grid),
    ("columns_to_image", columns::columns_to_image),
    ("deformable_conv", columns::deformable_conv),
    ("grid_sample", grid::grid_sample),
    ("non_max_suppression", suppression::non_max_suppression),
    ("resize", resize::resize),
    ("resize_grad", resize::resize_grad),
    ("roi_align", roi::roi_align),
    ("roi_max_pool", roi::roi_max_pool),
];

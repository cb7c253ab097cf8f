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
    Entry::fresh("affine_grid", grid::affine_grid),
    Entry::fresh("columns_to_image", columns::columns_to_image),
    Entry::fresh("deformable_conv", columns::deformable_conv),
    Entry::fresh("grid_sample", grid::grid_sample),
    Entry::fresh("non_max_suppression", suppression::non_max_suppression).shaped_by(0),
    Entry::fresh("resize", resize::resize).like_first(),
    Entry::view("resize_grad", resize::resize_grad),
    Entry::fresh("roi_align", roi::roi_align),
    Entry::fresh("roi_max_pool", roi::roi_max_pool),
];

//! Slices in, slices out. Each kernel is written once over the instruction set, and knows no
//! tensor and no graph.

pub mod copy;
pub mod select;
pub mod simd;
pub mod vecmath;

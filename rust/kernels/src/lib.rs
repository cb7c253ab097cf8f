//! Slices in, slices out. Each kernel is written once over the instruction set, and knows no
//! tensor and no graph.

pub mod activation;
pub mod attention;
pub mod channelwise;
pub mod conv;
pub mod copy;
pub mod elementwise;
pub mod gates;
pub mod gemm;
pub mod norm;
pub mod norm_grad;
pub mod number;
pub mod optimizer;
mod parts;
pub mod planar;
pub mod pool;
pub mod quantized;
pub mod random;
pub mod reduce;
pub mod resample;
pub mod select;
pub mod simd;
pub mod sort;
pub mod spans;
pub mod sparse;
pub mod sweep;
pub mod trees;
mod unrolled;
pub mod vecmath;
pub mod windows;

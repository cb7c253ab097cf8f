//! Quantized tensors: conversion, and products and convolutions on integer kernels.

mod conv;
mod gguf;
mod linear;
mod matmul;
mod nbits;
mod packing;
mod product;

pub use product::{Packed, input};
use tenvoy_tensor::prelude::*;

pub const OPS: &[Entry] = &[
    ("quantize", linear::quantize_op),
    ("dequantize", linear::dequantize_op),
    ("dynamic_quantize", |_| Op::new(|args| linear::dynamic_quantize(args.tensor(0)?))),
    ("quantized_add", |_| Op::new(linear::add)),
    ("translate_codes", |_| Op::new(linear::translate)),
    ("integer_matmul", matmul::integer_matmul),
    ("pack_integer_matmul", |_| Op::new(|args| matmul::pack(args.tensor(0)?, args.optional(1)?))),
    ("integer_conv", conv::integer_conv),
    ("pack_integer_conv", conv::pack_op),
    ("nbits_matmul", nbits::nbits_matmul),
    ("pack_nbits", nbits::pack_op),
    ("pack_codes", packing::pack_codes),
    ("unpack_codes", packing::unpack_codes),
    ("dequantize_gguf", gguf::dequantize_gguf),
];

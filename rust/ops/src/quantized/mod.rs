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
    Entry::fresh("quantize", linear::quantize_op).dtype(DTypeRule::Codes).rank(RankRule::First),
    Entry::fresh("dequantize", linear::dequantize_op)
        .dtype(DTypeRule::Asked(&DTypeRule::FloatLike(1)))
        .rank(RankRule::First),
    Entry::fresh("dynamic_quantize", |_| Op::new(|args| linear::dynamic_quantize(args.tensor(0)?)))
        .dtype(DTypeRule::Fixed(DType::U8))
        .rank(RankRule::First),
    Entry::fresh("quantized_add", |_| Op::new(linear::add))
        .dtype(DTypeRule::Codes)
        .rank(RankRule::FirstOrMore),
    Entry::fresh("translate_codes", |_| Op::new(linear::translate))
        .dtype(DTypeRule::Codes)
        .rank(RankRule::First),
    Entry::fresh("integer_matmul", matmul::integer_matmul)
        .dtype(DTypeRule::Picked(product::dtype_rule))
        .rank(RankRule::Product),
    Entry::sharing("pack_integer_matmul", |_| {
        Op::new(|args| matmul::pack(args.tensor(0)?, args.optional(1)?))
    }),
    Entry::fresh("integer_conv", conv::integer_conv)
        .dtype(DTypeRule::Picked(product::dtype_rule))
        .rank(RankRule::FirstOrMore),
    Entry::sharing("pack_integer_conv", conv::pack_op),
    Entry::fresh("nbits_matmul", nbits::nbits_matmul)
        .dtype(DTypeRule::OrWider(0))
        .rank(RankRule::FirstOrMore),
    Entry::sharing("pack_nbits", nbits::pack_op),
    Entry::sharing("pack_nbits_groups", nbits::pack_groups),
    Entry::fresh("pack_codes", packing::pack_codes),
    Entry::fresh("unpack_codes", packing::unpack_codes),
    Entry::fresh("dequantize_gguf", gguf::dequantize_gguf),
];

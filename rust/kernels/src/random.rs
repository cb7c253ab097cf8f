//! Random numbers that depend on the seed and their position alone.
//!
//! Word n of a stream is SplitMix64's nth output, which needs none of those before it. Floats come
//! from correctly rounded operations only, never a fused one, so every host gives the same bits.

use std::f64::consts::{FRAC_PI_2, LN_2};

use crate::simd::*;
use crate::vecmath::logarithmic::split;
use crate::vecmath::{Floats, Real, fits};
use crate::vectorized;

/// Floats are made in blocks of this many: the radii of normal pairs, then their angles.
pub const BLOCK: usize = 32;

const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

#[inline(always)]
fn mixed(mut z: u64) -> u64 {
    z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ z >> 31
}

#[derive(Clone, Copy)]
pub struct Stream(u64);

impl Stream {
    /// The seed is mixed, so that near seeds give unrelated streams.
    pub fn new(seed: u64) -> Self {
        Self(mixed(seed))
    }

    /// Fills `out` with the stream's random words, from position `first` on.
    #[inline(never)]
    pub fn words(self, first: usize, out: &mut [u64]) {
        let mut state = self.0.wrapping_add(GOLDEN.wrapping_mul(first as u64));
        vectorized!(_ => for word in out {
            state = state.wrapping_add(GOLDEN);
            *word = mixed(state);
            // WebAssembly's vector multiplication of 64 bits is slower than the scalar one.
            #[cfg(target_arch = "wasm32")]
            std::hint::black_box(());
        })
    }

    /// Integers from `low` to below `low + range`, wrapping; a range of 0 stands for 2⁶⁴.
    pub fn integers(self, first: usize, low: u64, range: u64, out: &mut [u64]) {
        self.words(first, out);
        if (1..1 << 32).contains(&range) {
            // No value is more likely than another by over 2⁻³² of its chance.
            let range = range as u32 as u64;
            return vectorized!(_ => for word in out {
                let scaled = (*word >> 32) * range + (((*word & 0xffff_ffff) * range) >> 32);
                *word = low.wrapping_add(scaled >> 32);
            });
        }
        let Some(surplus) = range.wrapping_neg().checked_rem(range) else { return };
        for word in out {
            while word.wrapping_mul(range) < surplus {
                *word = mixed(word.wrapping_add(GOLDEN));
            }
            *word = low.wrapping_add(((*word as u128 * range as u128) >> 64) as u64);
        }
    }
}

/// Turns random words, in place, into multiples of 2^−`bits` in [0, 1).
pub fn uniform_singles(words: &mut [u64], bits: u32) {
    let step = 1.0 / (1 << bits) as f32;
    vectorized!(_ => for half in bytemuck::cast_slice_mut::<u64, u32>(words) {
        *half = ((*half >> (32 - bits)) as i32 as f32 * step).to_bits();
    })
}

/// Turns random words, in place, into multiples of 2⁻⁵² in [0, 1).
pub fn uniform_doubles(words: &mut [u64]) {
    vectorized!(_ => for word in words {
        *word = (f64::from_bits(*word >> 12 | 1f64.to_bits()) - 1.0).to_bits();
    })
}

/// Turns whole blocks of uniform numbers into standard normal ones, by Box and Muller's method.
pub fn normal_singles(values: &mut [f32]) {
    vectorized!(simd => normals(simd, values))
}

pub fn normal_doubles(values: &mut [f64]) {
    vectorized!(simd => normals(simd, values))
}

#[inline(always)]
fn unfused<S: Simd, V: Floats<S>>(x: V, fit: fits::Fit) -> V {
    let (last, others) = fit[V::Element::DOUBLE as usize].split_last().expect("a fit has terms");
    let mut sum = x.of(*last);
    for &coefficient in others.iter().rev() {
        sum = sum * x + x.of(coefficient);
    }
    sum
}

#[inline(always)]
fn normals<S: Simd, T: Real>(simd: S, values: &mut [T]) {
    let lanes = T::Lanes::<S>::LEN;
    for block in values.chunks_exact_mut(BLOCK) {
        let (radii, angles) = block.split_at_mut(BLOCK / 2);
        for (first, second) in radii.chunks_exact_mut(lanes).zip(angles.chunks_exact_mut(lanes)) {
            let u = T::Lanes::<S>::from_slice(simd, first);
            let (one, two) = (u.of(1.0), u.of(2.0));
            let (n, f) = split(one - u);
            let s = f / (f + two);
            let log = n * u.of(LN_2) + s * (two + s * s * unfused(s * s, fits::LOG));
            let radius = (two * log).abs().sqrt();
            // A quarter of the angle is within the fits' range; it is then doubled twice.
            let r = (T::Lanes::<S>::from_slice(simd, second) - u.of(0.5)) * u.of(FRAC_PI_2);
            let z = r * r;
            let mut sine = r + r * z * unfused(z, fits::SIN);
            let mut cosine = one + z * (z * unfused(z, fits::COS) - u.of(0.5));
            for _ in 0..2 {
                (sine, cosine) = (two * sine * cosine, one - two * sine * sine);
            }
            (radius * cosine).store_slice(first);
            (radius * sine).store_slice(second);
        }
    }
}

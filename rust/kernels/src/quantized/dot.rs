//! The one step that differs by instruction set: four byte products added to each 32-bit lane.

use crate::simd::*;

/// What this machine's dot instruction does.
#[derive(Clone, Copy)]
pub struct ByteDot {
    /// It reads both operands as signed, so activations are moved down by 128.
    pub signed: bool,
    /// It may clamp each sum of two products to 16 bits.
    pub saturates: bool,
    /// It is known to take three instructions, of which [`pairs`] is the first.
    pub in_steps: bool,
}

/// `None` if the level multiplies nothing narrower than 16 bits.
#[inline(always)]
pub fn byte_dot<S: Simd>(_simd: S) -> Option<ByteDot> {
    #[cfg(target_arch = "x86_64")]
    return (S::u8s::LEN > 16).then_some(ByteDot {
        signed: false,
        saturates: S::u8s::LEN < 64,
        in_steps: S::u8s::LEN < 64,
    });
    #[cfg(target_arch = "aarch64")]
    return std::arch::is_aarch64_feature_detected!("dotprod").then_some(ByteDot {
        signed: true,
        saturates: false,
        in_steps: false,
    });
    #[cfg(target_feature = "relaxed-simd")]
    if has_relaxed_simd() {
        // Each engine chooses, once and for all, how it reads a byte above 127.
        let [sum, high, one] = std::hint::black_box([0, 0xFF, 1]).map(|x| S::i32s::splat(_simd, x));
        // SAFETY: the module is built with relaxed SIMD.
        let signed = unsafe { add_quads::<S>(sum, high, one) }.as_slice()[0] < 0;
        return Some(ByteDot { signed, saturates: true, in_steps: is_cranelift() });
    }
    #[allow(unreachable_code)]
    None
}

/// # Safety
/// Both types must be vectors of one size.
#[inline(always)]
#[allow(dead_code)]
unsafe fn cast<A, B>(vector: A) -> B {
    // SAFETY: the caller gives two vectors of one size, and any bits are valid in a vector.
    unsafe { std::mem::transmute_copy(&vector) }
}

/// `sums` plus the products of `unsigned` and `signed` bytes, as [`byte_dot`] describes.
///
/// # Safety
/// [`byte_dot`] must have given `Some`.
#[inline(always)]
#[allow(unused_variables, unreachable_code)]
pub unsafe fn add_quads<S: Simd>(sums: S::i32s, unsigned: S::i32s, signed: S::i32s) -> S::i32s {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: only the AVX-512 level, which includes VNNI, has 64-byte vectors.
    unsafe {
        if const { S::u8s::LEN == 64 } {
            use std::arch::x86_64::_mm512_dpbusd_epi32;
            return cast(_mm512_dpbusd_epi32(cast(sums), cast(unsigned), cast(signed)));
        }
        return sums + total_of_pairs::<S>(pairs::<S>(unsigned, signed));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the caller found the instruction, which touches only these registers.
    unsafe {
        use std::arch::aarch64::int32x4_t;
        let [mut sums, a, b]: [int32x4_t; 3] = [cast(sums), cast(unsigned), cast(signed)];
        std::arch::asm!(
            ".arch_extension dotprod",
            "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
            inout(vreg) sums, in(vreg) a, in(vreg) b,
            options(pure, nomem, nostack),
        );
        return cast(sums);
    }
    #[cfg(target_feature = "relaxed-simd")]
    // SAFETY: every vector is a `v128`.
    unsafe {
        use std::arch::wasm32::i32x4_relaxed_dot_i8x16_i7x16_add as dot;
        return cast(dot(cast(signed), cast(unsigned), cast(sums)));
    }
    unreachable!()
}

/// Whether [`add_quads`] may be [`pairs`] and two more instructions, which small products can skip.
#[inline(always)]
pub const fn sums_by_pairs<S: Simd>() -> bool {
    cfg!(target_arch = "x86_64") && S::u8s::LEN == 32 || cfg!(target_feature = "relaxed-simd")
}

/// Each two neighbouring products, summed in 16 bits.
///
/// # Safety
/// [`sums_by_pairs`] must hold, and [`byte_dot`] must have given `Some`.
#[inline(always)]
#[allow(unused_variables, unreachable_code)]
pub unsafe fn pairs<S: Simd>(unsigned: S::i32s, signed: S::i32s) -> S::i16s {
    #[cfg(target_arch = "x86_64")]
    if const { S::u8s::LEN == 32 } {
        use std::arch::x86_64::_mm256_maddubs_epi16;
        // SAFETY: only the AVX2 level has 32-byte vectors.
        return unsafe { cast(_mm256_maddubs_epi16(cast(unsigned), cast(signed))) };
    }
    #[cfg(target_feature = "relaxed-simd")]
    // SAFETY: every vector is a `v128`.
    unsafe {
        use std::arch::wasm32::i16x8_relaxed_dot_i8x16_i7x16 as dot;
        return cast(dot(cast(signed), cast(unsigned)));
    }
    unreachable!()
}

#[inline(always)]
pub fn total_of_pairs<S: Simd>(pairs: S::i16s) -> S::i32s {
    pairs.pairwise_widening_add()
}

/// Bytes 0 and 2 of each lane, or 1 and 3 if `ODD`, as signed 16-bit numbers.
#[inline(always)]
pub fn widened<S: Simd, const ODD: bool>(bytes: S::i32s) -> S::i16s {
    let halves: S::i16s = bytes.bitcast();
    if ODD { halves >> 8 } else { (halves << 8) >> 8 }
}

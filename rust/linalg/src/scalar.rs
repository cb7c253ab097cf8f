//! The two kinds of number that decompositions are computed in.

use std::ops::{Add, Mul, Sub};

use bytemuck::Pod;
use tenvoy_tensor::c128;

pub trait Scalar:
    Pod + Send + Sync + PartialEq + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    const ZERO: Self;
    const ONE: Self;
    const COMPLEX: bool;

    /// A real number drops `im`.
    fn new(re: f64, im: f64) -> Self;
    fn re(self) -> f64;
    fn im(self) -> f64;
    /// A quotient that overflows only if its value does, and is exactly 1 for equal numbers.
    fn over(self, divisor: Self) -> Self;

    #[inline(always)]
    fn conjugate(self) -> Self {
        Self::new(self.re(), -self.im())
    }

    #[inline(always)]
    fn times(self, factor: f64) -> Self {
        Self::new(self.re() * factor, self.im() * factor)
    }

    fn magnitude(self) -> f64 {
        if Self::COMPLEX { libm::hypot(self.re(), self.im()) } else { self.re().abs() }
    }

    /// A cheap stand-in for the magnitude, within a factor of 1.5 of it.
    #[inline(always)]
    fn size(self) -> f64 {
        if Self::COMPLEX { self.re().abs() + self.im().abs() } else { self.re().abs() }
    }
}

impl Scalar for f64 {
    const ZERO: Self = 0.0;
    const ONE: Self = 1.0;
    const COMPLEX: bool = false;

    #[inline(always)]
    fn new(re: f64, _: f64) -> Self {
        re
    }

    #[inline(always)]
    fn re(self) -> f64 {
        self
    }

    #[inline(always)]
    fn im(self) -> f64 {
        0.0
    }

    #[inline(always)]
    fn over(self, divisor: Self) -> Self {
        self / divisor
    }
}

impl Scalar for c128 {
    const ZERO: Self = Self { re: 0.0, im: 0.0 };
    const ONE: Self = Self { re: 1.0, im: 0.0 };
    const COMPLEX: bool = true;

    #[inline(always)]
    fn new(re: f64, im: f64) -> Self {
        Self { re, im }
    }

    #[inline(always)]
    fn re(self) -> f64 {
        self.re
    }

    #[inline(always)]
    fn im(self) -> f64 {
        self.im
    }

    /// Smith's method, which never squares the divisor's parts.
    #[inline(always)]
    fn over(self, divisor: Self) -> Self {
        let (Self { re: a, im: b }, Self { re: c, im: d }) = (self, divisor);
        let (a, b, c, d) = if c.abs() >= d.abs() { (a, b, c, d) } else { (b, -a, d, -c) };
        let ratio = d / c;
        let scale = c + d * ratio;
        let im = if self == divisor { 0.0 } else { (b - a * ratio) / scale };
        Self { re: (a + b * ratio) / scale, im }
    }
}

/// The greatest magnitude among the parts of `values`, or NaN if one is NaN.
pub fn largest_part<T: Scalar>(values: &[T]) -> f64 {
    // The bits of a magnitude sort as it does, with NaN last.
    let parts: &[f64] = bytemuck::cast_slice(values);
    f64::from_bits(parts.iter().fold(0, |most, part| most.max(part.abs().to_bits())))
}

/// A power of two near `size`, whose reciprocal is finite too. Dividing by it is exact.
pub fn power_of_two_near(size: f64) -> f64 {
    const EXPONENT: u64 = 0x7ff << 52;
    f64::from_bits(size.to_bits() & EXPONENT).clamp(f64::MIN_POSITIVE, 1.0 / f64::MIN_POSITIVE)
}

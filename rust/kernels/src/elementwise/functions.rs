//! Elementary functions and activations.

use super::analytic;
use super::chunk::*;
use crate::simd::*;
use crate::vecmath::{Floats, Real, at_least, at_most};
use crate::vecmath::{activations, exponential, logarithmic, trigonometric};

macro_rules! with_complex {
    ($($module:ident: $($name:ident)+;)+) => {$($(
        pub fn $name(ty: Type) -> Option<Kernel> {
            by_type!(ty;
                F32 F64 => vectors!(HEAVY, |x| $module::$name(x));
                C128 => serial!(|z| analytic::$name(z));
            )
        }
    )+)+};
}

with_complex! {
    exponential: exp expm1 sinh cosh tanh;
    logarithmic: log log1p log2 log10 asinh acosh atanh;
    trigonometric: sin cos tan asin acos atan;
}

macro_rules! real_only {
    ($($name:ident, $cost:ident, |$($x:ident),+| $value:expr;)+) => {$(
        pub fn $name(ty: Type) -> Option<Kernel> {
            by_type!(ty; F32 F64 => vectors!($cost, |$($x),+| $value);)
        }
    )+};
}

real_only! {
    atan2, HEAVY, |y, x| trigonometric::atan2(y, x);
    hypot, HEAVY, |x, y| trigonometric::hypot(x, y);
    logaddexp, HEAVY, |x, y| logarithmic::logaddexp(x, y);
    rsqrt, LIGHT, |x| x.of(1.0) / x.sqrt();
    erf, HEAVY, |x| activations::erf(x);
    sigmoid, HEAVY, |x| activations::sigmoid(x);
    silu, HEAVY, |x| activations::silu(x);
    gelu, HEAVY, |x| activations::gelu(x);
    gelu_slope, HEAVY, |x| activations::gelu_slope(x);
    gelu_tanh, HEAVY, |x| activations::gelu_tanh(x);
    softplus, HEAVY, |x| activations::softplus(x);
    hard_swish, LIGHT, |x| activations::hard_swish(x);
    elu, HEAVY, |x, alpha| {
        x.simd_gt(x.of(0.0)).select(x, alpha * exponential::expm1(at_most(x, x.of(0.0))))
    };
    hard_sigmoid, LIGHT, |x, alpha, beta| at_most(at_least(x * alpha + beta, x.of(0.0)), x.of(1.0));
}

pub fn sqrt(ty: Type) -> Option<Kernel> {
    by_type!(ty;
        F32 F64 => vectors!(LIGHT, |x| x.sqrt());
        C128 => serial!(|z| analytic::sqrt(z));
    )
}

/// Powers by squaring, for a group at once. The bits of each exponent count as unsigned.
macro_rules! integer_powers {
    ($base:ident, $exponent:ident) => {{
        let (mut base, mut power, mut bits) = ($base, [1; GROUP], $exponent);
        while bits != [0; GROUP] {
            power = map_group!(|power, base, bits| {
                T::wrapping_mul(power, if bits & 1 == 1 { base } else { 1 })
            });
            (base, bits) =
                (map_group!(|base| base.wrapping_mul(base)), map_group!(|bits| bits >> 1));
        }
        power
    }};
}

/// A negative integer exponent gives the true power, truncated.
pub fn pow(ty: Type) -> Option<Kernel> {
    by_type!(ty;
        U64 => groups!(HEAVY, |_; base: T, exponent: T| -> T { integer_powers!(base, exponent) });
        I32 I64 => groups!(HEAVY, |_; base: T, exponent: T| -> T {
            let bits = map_group!(|exponent| if exponent < 0 { exponent & 1 } else { exponent });
            let power: [T; GROUP] = integer_powers!(base, bits);
            map_group!(|power, base, exponent| {
                if (exponent < 0) & (base.unsigned_abs() != 1) { 0 } else { power }
            })
        });
        F32 F64 => {
            fn run(chunk: &Chunk) {
                let shortcut = match chunk.uniform::<T>(1) {
                    Some(1.0) => super::copy(size_of::<T>()),
                    Some(2.0) => super::square(T::TYPE),
                    Some(3.0) => Some(vectors!(LIGHT, |x| x * x * x)),
                    Some(-1.0) => super::reciprocal(T::TYPE),
                    Some(0.5) => Some(vectors!(LIGHT, |x| {
                        x.is_infinite().select(x, x.sqrt()).abs()
                    })),
                    _ => None,
                };
                // A whole group takes each half in turn: in one go, the chain of dependent steps
                // is too long for a processor to overlap narrow vectors.
                let general = for_groups!(|simd, chunk, start| {
                    type V<S> = <T as Real>::Lanes<S>;
                    let zero = V::<S>::splat(simd, 0.0);
                    let mut logs = [(zero, zero); GROUP / 2];
                    for vector in 0..GROUP / V::<S>::LEN {
                        let at = start + vector * V::<S>::LEN;
                        let (x, y) = (chunk.load(simd, 0, at), chunk.load(simd, 1, at));
                        logs[vector] = logarithmic::log_of_pow(x, y);
                    }
                    for vector in 0..GROUP / V::<S>::LEN {
                        let at = start + vector * V::<S>::LEN;
                        let (x, y) = (chunk.load(simd, 0, at), chunk.load(simd, 1, at));
                        chunk.store(at, logarithmic::pow_from(logs[vector], x, y));
                    }
                });
                shortcut.map_or(general as fn(&Chunk), |kernel| kernel.run)(chunk);
            }
            Kernel::new(run, &[size_of::<T>(); 2], size_of::<T>(), HEAVY)
        };
        C128 => serial!(|z, w| analytic::pow(z, w));
    )
}

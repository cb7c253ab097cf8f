//! Functions of a complex number, with C99's branch cuts and its results for infinities and NaN.
//!
//! They call `libm`, whose results are the same on every host, where the system's are not.

use std::f64::consts::{FRAC_PI_2, LN_2, LOG2_E, LOG10_E};

use num_complex::{Complex, Complex64 as C};
use num_traits::Float;

const INFINITY: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;
/// Past this, squares may overflow, and 1 is lost beside the number.
const HUGE: f64 = 1e150;

/// Smith's method: dividing through by the larger part of `b` avoids overflow.
#[inline(always)]
pub fn divide<T: Float>(a: Complex<T>, b: Complex<T>) -> Complex<T> {
    let wide = b.re.abs() >= b.im.abs();
    let (large, small) = if wide { (b.re, b.im) } else { (b.im, b.re) };
    let (first, second) = if wide { (a.re, a.im) } else { (a.im, a.re) };
    let zero = wide & (large == T::zero());
    let ratio = if zero { T::zero() } else { small / large };
    let divisor = if zero { T::zero() } else { large + small * ratio };
    let im = if wide { second - first * ratio } else { first * ratio - second };
    Complex::new((first + second * ratio) / divisor, im / divisor)
}

pub fn sign(z: C) -> C {
    if z == C::ZERO {
        return C::ZERO;
    }
    let scale = if is_huge(z) { 0.5 } else { 1.0 };
    z * scale / modulus(z * scale)
}

fn modulus(z: C) -> f64 {
    libm::hypot(z.re, z.im)
}

fn angle(z: C) -> f64 {
    libm::atan2(z.im, z.re)
}

fn is_huge(z: C) -> bool {
    z.re.abs() > HUGE || z.im.abs() > HUGE
}

/// i z and z / i, which keep the signs of zeros.
fn turned(z: C) -> C {
    C::new(-z.im, z.re)
}

fn turned_back(z: C) -> C {
    C::new(z.im, -z.re)
}

pub fn sqrt(z: C) -> C {
    let (x, y) = (z.re, z.im);
    if y.is_infinite() {
        return C::new(INFINITY, y);
    }
    if z == C::ZERO {
        return C::new(0.0, y);
    }
    let tiny = x.abs().max(y.abs()) < 1.0 / HUGE;
    let scale = if tiny { (1u64 << 60) as f64 } else { 0.5 };
    let scaled = z * (scale * scale);
    let large = ((scaled.re.abs() + modulus(scaled)) * 0.5).sqrt() / scale;
    let small = y.abs() / (2.0 * large);
    if x >= 0.0 { C::new(large, small.copysign(y)) } else { C::new(small, large.copysign(y)) }
}

/// eˣ (a + bi) · `scale`, which may be finite though eˣ is not.
fn grown(x: f64, a: f64, b: f64, scale: f64) -> C {
    let root = libm::exp(0.5 * x);
    C::new(root * scale * a * root, root * scale * b * root)
}

pub fn exp(z: C) -> C {
    let (x, y) = (z.re, z.im);
    let (sin, cos) = libm::sincos(y);
    match x {
        _ if y == 0.0 => C::new(libm::exp(x), y),
        INFINITY if !y.is_finite() => C::new(x, NAN),
        f64::NEG_INFINITY if !y.is_finite() => C::ZERO,
        700.0.. => grown(x, cos, sin, 1.0),
        _ => C::new(cos, sin) * libm::exp(x),
    }
}

pub fn expm1(z: C) -> C {
    if z.re.abs() < 1.0 && z.im.is_finite() {
        let half = libm::sin(0.5 * z.im);
        let re = libm::expm1(z.re) * libm::cos(z.im) - 2.0 * half * half;
        return C::new(re + 0.0, libm::exp(z.re) * libm::sin(z.im));
    }
    exp(z) - 1.0
}

/// ln |z|.
fn log_size(z: C) -> f64 {
    if is_huge(z) {
        return libm::log(modulus(z * 0.5)) + LN_2;
    }
    let (large, small) = (z.re.abs().max(z.im.abs()), z.re.abs().min(z.im.abs()));
    match modulus(z) {
        0.7..1.4 => 0.5 * libm::log1p((large - 1.0) * (large + 1.0) + small * small),
        size => libm::log(size),
    }
}

pub fn log(z: C) -> C {
    C::new(log_size(z), angle(z))
}

pub fn log1p(z: C) -> C {
    if z.norm_sqr() < 0.25 {
        return C::new(0.5 * libm::log1p(z.re * (2.0 + z.re) + z.im * z.im), angle(z + 1.0));
    }
    log(z + 1.0)
}

pub fn log2(z: C) -> C {
    log(z) * LOG2_E
}

pub fn log10(z: C) -> C {
    log(z) * LOG10_E
}

pub fn pow(z: C, w: C) -> C {
    if w == C::ZERO {
        C::ONE
    } else if z == C::ZERO {
        if w.re > 0.0 { C::ZERO } else { C::new(NAN, NAN) }
    } else if w.im == 0.0 && w.re.abs() < 100.0 && w.re.fract() == 0.0 {
        let power = z.powu(w.re.abs() as u32);
        if w.re < 0.0 { divide(C::ONE, power) } else { power }
    } else {
        exp(w * log(z))
    }
}

pub fn sinh(z: C) -> C {
    let (x, y) = (z.re, z.im);
    let (sin, cos) = libm::sincos(y);
    if y == 0.0 {
        C::new(libm::sinh(x), y)
    } else if !y.is_finite() && (x == 0.0 || x.is_infinite()) {
        C::new(x, NAN)
    } else if x.abs() > 700.0 {
        grown(x.abs(), cos * x.signum(), sin, 0.5)
    } else {
        C::new(libm::sinh(x) * cos, libm::cosh(x) * sin)
    }
}

pub fn cosh(z: C) -> C {
    let (x, y) = (z.re, z.im);
    let (sin, cos) = libm::sincos(y);
    if y == 0.0 {
        C::new(libm::cosh(x), y * 1f64.copysign(x))
    } else if !y.is_finite() && x == 0.0 {
        C::new(NAN, 0.0)
    } else if !y.is_finite() && x.is_infinite() {
        C::new(INFINITY, NAN)
    } else if x.abs() > 700.0 {
        grown(x.abs(), cos, sin * x.signum(), 0.5)
    } else {
        C::new(libm::cosh(x) * cos, libm::sinh(x) * sin)
    }
}

pub fn tanh(z: C) -> C {
    let (x, y) = (z.re, z.im);
    if y == 0.0 {
        C::new(libm::tanh(x), y)
    } else if x.is_infinite() {
        C::new(x.signum(), 0f64.copysign(y))
    } else if !y.is_finite() {
        C::new(if x == 0.0 { x } else { NAN }, NAN)
    } else if x.abs() > 22.0 {
        C::new(x.signum(), 4.0 * libm::sin(y) * libm::cos(y) * libm::exp(-2.0 * x.abs()))
    } else {
        let (tan, sinh) = (libm::tan(y), libm::sinh(x));
        let secant_squared = 1.0 + tan * tan;
        let re = secant_squared * (1.0 + sinh * sinh).sqrt() * sinh;
        C::new(re, tan) / (1.0 + secant_squared * sinh * sinh)
    }
}

pub fn sin(z: C) -> C {
    turned_back(sinh(turned(z)))
}

pub fn cos(z: C) -> C {
    cosh(turned(z))
}

pub fn tan(z: C) -> C {
    turned_back(tanh(turned(z)))
}

/// The inverses are Kahan's, from two square roots whose cuts meet where the function's do.
pub fn acos(z: C) -> C {
    let (x, y) = (z.re, z.im);
    if is_huge(z) {
        return C::new(libm::atan2(y.abs(), x), (log_size(z) + LN_2).copysign(-y));
    }
    if x == 0.0 && y.is_nan() {
        return C::new(FRAC_PI_2, NAN);
    }
    let (below, above) = (sqrt(C::new(1.0 - x, -y)), sqrt(z + 1.0));
    C::new(
        2.0 * libm::atan2(below.re, above.re),
        libm::asinh(above.re * below.im - above.im * below.re),
    )
}

pub fn acosh(z: C) -> C {
    let angle = acos(z);
    C::new(angle.im.abs(), angle.re.copysign(z.im))
}

pub fn asinh(z: C) -> C {
    let (x, y) = (z.re, z.im);
    if is_huge(z) {
        return C::new((log_size(z) + LN_2).copysign(x), libm::atan2(y, x.abs()));
    }
    if x.is_nan() && y == 0.0 {
        return z;
    }
    let (a, b) = (sqrt(C::new(1.0 + y, -x)), sqrt(C::new(1.0 - y, x)));
    C::new(libm::asinh(a.re * b.im - b.re * a.im), libm::atan2(y, a.re * b.re - a.im * b.im))
}

pub fn asin(z: C) -> C {
    turned_back(asinh(turned(z)))
}

pub fn atanh(z: C) -> C {
    let (x, y) = (z.re.abs(), z.im);
    let (re, im) = if is_huge(z) {
        let size = modulus(z * 0.5);
        (if size == INFINITY { 0.0 } else { 0.25 * x / size / size }, FRAC_PI_2 * y.signum())
    } else if x == 0.0 {
        (0.0, libm::atan(y))
    } else if x == 1.0 && y.abs() < 1.0 / HUGE {
        (0.5 * (LN_2 - libm::log(y.abs())), if y == 0.0 { y } else { 0.5 * FRAC_PI_2.copysign(y) })
    } else {
        let re = 0.25 * libm::log1p(4.0 * x / ((1.0 - x) * (1.0 - x) + y * y));
        (re, 0.5 * libm::atan2(2.0 * y, (1.0 - x) * (1.0 + x) - y * y))
    };
    C::new(re.copysign(z.re), im)
}

pub fn atan(z: C) -> C {
    turned_back(atanh(turned(z)))
}

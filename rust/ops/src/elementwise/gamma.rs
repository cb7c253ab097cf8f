//! The logarithm of the gamma function, and its derivatives.

use std::f64::consts::PI;

use tenvoy_tensor::prelude::*;

const MAX_DERIVATIVE: usize = 16;
/// The Bernoulli numbers B2, B4 and so on.
const BERNOULLI: [f64; 7] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];
/// Roughly the additions that one element costs, which decides how many make a task.
const WORK: usize = 64;

/// `log |gamma(x)|`, or the given `derivative` of it: the first is the digamma function.
pub fn log_gamma(attrs: &mut Attrs) -> Result<Op> {
    let derivative: usize = attrs.take_or("derivative", 0)?;
    ensure!(derivative <= MAX_DERIVATIVE, Unsupported, "the last derivative is {MAX_DERIVATIVE}");
    let polygamma = derivative.checked_sub(1).map(|n| Polygamma::new(n as i32));
    Op::new(move |args| {
        let x = args.tensor(0)?;
        ensure!(x.dtype().kind() != DTypeKind::Complex, Type, "{} is not supported", x.dtype());
        let mut y = x.cast(DType::F64)?.copied()?;
        parallel::for_chunks(y.slice_mut::<f64>(), 256, WORK, |_, values| {
            values.iter_mut().for_each(|x| match &polygamma {
                None => *x = libm::lgamma(*x),
                Some(polygamma) => *x = polygamma.at(*x),
            });
            Ok(())
        })?;
        if x.dtype().is_float() { y.cast(x.dtype()) } else { Ok(y) }
    })
}

/// The `n`th derivative of the digamma function.
struct Polygamma {
    n: i32,
    /// `(n - 1)!` and `n!`.
    factorials: [f64; 2],
    /// The asymptotic series in `1 / x^2`, from its second term on.
    series: [f64; BERNOULLI.len()],
    /// From here on, that series is right to the last bit.
    far: f64,
}

impl Polygamma {
    fn new(n: i32) -> Self {
        let factorial = |n: i32| (1..=n).map(f64::from).product::<f64>();
        let series = std::array::from_fn(|index| {
            let twice = 2 * (index as i32 + 1);
            BERNOULLI[index] * factorial(twice + n - 1) / factorial(twice)
        });
        let far = if n == 0 { 10.0 } else { 24.0 };
        Self { n, factorials: [factorial(n - 1), factorial(n)], series, far }
    }

    fn at(&self, mut x: f64) -> f64 {
        let (n, sign) = (self.n, if self.n % 2 == 0 { 1.0 } else { -1.0 });
        if x < 0.0 {
            // The reflection formula, differentiated `n` times.
            return match x == libm::floor(x) {
                true if n % 2 == 1 => f64::INFINITY,
                true => f64::NAN,
                false => sign * self.at(1.0 - x) - PI.powi(n + 1) * cot_derivative(n, x % 1.0),
            };
        }
        // `powi` is a call, which would take most of the time.
        let power = |base: f64, times: i32| (0..times).fold(1.0, |product, _| product * base);
        let mut stepped = 0.0;
        while x < self.far {
            stepped += 1.0 / (x * power(x, n));
            x += 1.0;
        }
        let (inverse, [before, factorial]) = (1.0 / x, self.factorials);
        let (square, leading) = (inverse * inverse, power(inverse, n));
        let tail = self.series.iter().rev().fold(0.0, |total, term| (total + term) * square);
        let head = if n == 0 { -libm::log(x) } else { before * leading };
        -sign * (factorial * (stepped + 0.5 * inverse * leading) + head + tail * leading)
    }
}

/// The `n`th derivative of the cotangent at `PI * turns`, which is a polynomial in the cotangent.
fn cot_derivative(n: i32, turns: f64) -> f64 {
    let mut coefficients = [0.0; MAX_DERIVATIVE + 2];
    coefficients[1] = 1.0;
    for _ in 0..n {
        let old = std::mem::take(&mut coefficients);
        for power in 1..=MAX_DERIVATIVE {
            coefficients[power - 1] -= power as f64 * old[power];
            coefficients[power + 1] -= power as f64 * old[power];
        }
    }
    let cotangent = 1.0 / libm::tan(PI * turns);
    coefficients.iter().rev().fold(0.0, |total, coefficient| total * cotangent + coefficient)
}

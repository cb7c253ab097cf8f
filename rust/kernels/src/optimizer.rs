//! One step of SGD or Adam, in one pass over a weight and its state.

use crate::vectorized;

/// `m = keep[0] * m + take[0] * g`, and likewise `v` with `g * g`.
#[derive(Clone, Copy)]
pub struct Rule {
    rate: f64,
    keep: [f64; 2],
    take: [f64; 2],
    epsilon: f64,
    /// Weight decay: added to the gradient, or multiplied into the weight.
    penalty: f64,
    shrink: f64,
    /// SGD moves along `lead * g + trail * m`.
    lead: f64,
    trail: f64,
}

impl Rule {
    /// For step number `count`, from 1. The settings are, for Adam: learning rate, weight decay,
    /// the two betas, epsilon, and whether the decay is decoupled; for SGD: learning rate, weight
    /// decay, momentum, dampening, nothing, and whether the momentum is Nesterov's.
    pub fn new([rate, decay, a, b, epsilon, variant]: [f64; 6], count: f64, adam: bool) -> Self {
        let variant = variant != 0.0;
        let (lead, trail) = if variant { (1.0, a) } else { (0.0, 1.0) };
        let (keep, take) = if count > 1.0 && a != 0.0 { (a, 1.0 - b) } else { (0.0, 1.0) };
        let (keep, take) = ([keep, 0.0], [take, 0.0]);
        let sgd = Self { rate, keep, take, epsilon, penalty: decay, shrink: 1.0, lead, trail };
        if !adam {
            return sgd;
        }
        // Both bias corrections move into the rate and epsilon, which saves a division.
        let root = (1.0 - libm::pow(b, count)).sqrt();
        Self {
            rate: rate * root / (1.0 - libm::pow(a, count)),
            keep: [a, b],
            take: [1.0 - a, 1.0 - b],
            epsilon: epsilon * root,
            penalty: if variant { 0.0 } else { decay },
            shrink: if variant { 1.0 - rate * decay } else { 1.0 },
            ..sgd
        }
    }
}

macro_rules! step {
    ($name:ident, $T:ty) => {
        /// # Safety
        /// The weight, first moment, second moment and gradient must each have `len` elements
        /// that nothing else uses. The second moment, or both, may be null.
        pub unsafe fn $name(rule: &Rule, len: usize, addresses: [*mut $T; 4]) {
            #[inline(always)]
            fn run(rule: &Rule, w: &mut [$T], m: &mut [$T], v: &mut [$T], g: &[$T]) {
                let Rule { rate, keep, take, epsilon, penalty, shrink, lead, trail } = *rule;
                let [rate, epsilon, penalty, shrink, lead, trail] =
                    [rate, epsilon, penalty, shrink, lead, trail].map(|x| x as $T);
                let (keep, take) = (keep.map(|x| x as $T), take.map(|x| x as $T));
                // Zero times an infinite weight would be NaN.
                let decayed = |g: $T, w: $T| if penalty == 0.0 { g } else { g + penalty * w };
                let pairs = w.iter_mut().zip(g);
                if !v.is_empty() {
                    for (((w, g), m), v) in pairs.zip(m).zip(v) {
                        let g = decayed(*g, *w);
                        *m = keep[0] * *m + take[0] * g;
                        *v = keep[1] * *v + take[1] * g * g;
                        *w = shrink * *w - rate * *m / (v.sqrt() + epsilon);
                    }
                } else if !m.is_empty() {
                    for ((w, g), m) in pairs.zip(m) {
                        let g = decayed(*g, *w);
                        *m = keep[0] * *m + take[0] * g;
                        *w -= rate * (lead * g + trail * *m);
                    }
                } else {
                    pairs.for_each(|(w, g)| *w -= rate * decayed(*g, *w));
                }
            }
            let [weight, first, second, gradient] = addresses;
            // SAFETY: the caller gives `len` elements at each address that is not null, and
            // no two of them overlap.
            let [w, m, v] = [weight, first, second].map(|data| unsafe {
                if data.is_null() { &mut [][..] } else { std::slice::from_raw_parts_mut(data, len) }
            });
            // SAFETY: the gradient has `len` elements too, and overlaps nothing that is written.
            let g = unsafe { std::slice::from_raw_parts(gradient, len) };
            vectorized!(_ => run(rule, w, m, v, g))
        }
    };
}

step!(step_f32, f32);
step!(step_f64, f64);

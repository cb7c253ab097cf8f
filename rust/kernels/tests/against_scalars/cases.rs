//! What the checks share: seeded operands, an epilogue with its scalar form, and the comparison.

use num_traits::ToPrimitive;
use tenvoy_kernels::activation::Activation;
use tenvoy_kernels::gemm::Epilogue;
use tenvoy_kernels::number::Number;
use tenvoy_runtime::Buffer;

pub trait Scalar: Number + ToPrimitive {
    /// The rounding allowed, as a share of the summed sizes of a result's terms.
    fn tolerance() -> f64 {
        match (Self::from_f64(0.5) == Self::ZERO, size_of::<Self>()) {
            (true, _) => 0.0,
            (false, 4) => 2e-6,
            _ => 1e-14,
        }
    }

    fn wide(self) -> f64 {
        self.to_f64().unwrap()
    }
}

impl<T: Number + ToPrimitive> Scalar for T {}

/// The SplitMix64 generator.
pub struct Random(pub u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, end: usize) -> usize {
        (self.next() % end as u64) as usize
    }

    pub fn flip(&mut self) -> bool {
        self.below(2) == 0
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    /// Values between -8 and 8, which integer types cut to whole numbers.
    pub fn values<T: Scalar>(&mut self, len: usize) -> Vec<T> {
        (0..len).map(|_| T::from_f64(self.below(1 << 20) as f64 / 65536.0 - 8.0)).collect()
    }

    pub fn bytes(&mut self, len: usize) -> Vec<u8> {
        (0..len).map(|_| self.next() as u8).collect()
    }
}

/// A sum, and the sum of its terms' magnitudes, which its rounding is in proportion to.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub value: f64,
    pub size: f64,
}

impl Sum {
    pub fn add(&mut self, term: f64) {
        (self.value, self.size) = (self.value + term, self.size + term.abs());
    }

    #[track_caller]
    pub fn assert_near(self, actual: f64, tolerance: f64) {
        let Self { value, size } = self;
        let is_near = value.is_finite() && (actual - value).abs() <= tolerance * size;
        let is_same = actual == value || actual.is_nan() && value.is_nan();
        assert!(is_near || is_same, "{actual} is not {value}, a sum of terms of size {size}");
    }
}

/// The operands of an epilogue.
pub struct Ending<T> {
    pub alpha: T,
    pub bias: Option<Vec<T>>,
    pub residual: Option<Vec<T>>,
    /// The output starts as the residual, and is added to.
    pub in_place: bool,
    pub activation: Activation,
    pub len: usize,
}

impl<T: Scalar> Ending<T> {
    /// For an output of `len` elements in all.
    pub fn new(random: &mut Random, columns: usize, len: usize) -> Self {
        let curved = if T::HOT { Activation::LeakyRelu(0.25) } else { Activation::None };
        let residual = random.flip().then(|| random.values(len));
        Self {
            alpha: T::from_f64(random.pick(&[1.0, 1.0, -2.0])),
            bias: random.flip().then(|| random.values(columns)),
            in_place: residual.is_some() && random.flip(),
            residual,
            activation: random.pick(&[Activation::None, Activation::Clip(-9.0, 500.0), curved]),
            len,
        }
    }

    pub fn epilogue(&self) -> Epilogue<'_, T> {
        Epilogue {
            alpha: self.alpha,
            bias: self.bias.as_deref(),
            residual: self.residual.as_deref().filter(|_| !self.in_place),
            accumulate: self.in_place,
            activation: self.activation,
        }
    }

    pub fn output(&self) -> Buffer<T> {
        match self.residual.as_deref().filter(|_| self.in_place) {
            Some(residual) => Buffer::from_slice(residual).unwrap(),
            None => Buffer::for_overwrite(self.len).unwrap(),
        }
    }

    /// What the output must hold at `index`, which is in `column`.
    pub fn finished(&self, sum: Sum, column: usize, index: usize) -> Sum {
        let alpha = self.alpha.wide();
        let mut sum = Sum { value: alpha * sum.value, size: alpha.abs() * sum.size };
        sum.add(self.bias.as_ref().map_or(0.0, |bias| bias[column].wide()));
        sum.add(self.residual.as_ref().map_or(0.0, |residual| residual[index].wide()));
        sum.value = match self.activation {
            Activation::Clip(low, high) => sum.value.clamp(low, high),
            Activation::LeakyRelu(slope) if sum.value < 0.0 => slope * sum.value,
            _ => sum.value,
        };
        sum
    }
}

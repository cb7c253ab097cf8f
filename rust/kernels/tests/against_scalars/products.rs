//! Matrix products, with sizes on both sides of each limit in `gemm/paths.rs`.

use half::{bf16, f16};
use tenvoy_kernels::gemm::{Half, Keeping, Matrix, Packed, Right, gemm};

use crate::cases::{Ending, Random, Scalar, Sum};

/// What 16-bit products may be off by, as a share of the summed sizes of a result's terms.
pub const ROUNDED_TOLERANCE: f64 = 3e-4;

/// A matrix by rows or by columns, with or without gaps, and with nothing after its last element.
struct Operand<T> {
    data: Vec<T>,
    dims: [usize; 2],
    strides: [usize; 2],
}

impl<T: Scalar> Operand<T> {
    fn new(random: &mut Random, dims @ [rows, columns]: [usize; 2]) -> Self {
        let gap = random.pick(&[0, 0, 3]);
        let strides = if random.flip() { [columns + gap, 1] } else { [1, rows + gap] };
        let last = || (rows - 1) * strides[0] + (columns - 1) * strides[1];
        Self { data: random.values(if dims.contains(&0) { 0 } else { last() + 1 }), dims, strides }
    }

    fn matrix(&self) -> Matrix<'_, T> {
        Matrix::new(&self.data, self.dims, self.strides)
    }

    fn index(&self, row: usize, column: usize) -> usize {
        row * self.strides[0] + column * self.strides[1]
    }
}

/// Rows, depth and columns whose product keeps the scalar loop quick.
fn sizes(random: &mut Random, choices: [&[usize]; 3]) -> [usize; 3] {
    loop {
        let sizes = choices.map(|choices| random.pick(choices));
        if sizes.iter().product::<usize>() <= 1 << 20 {
            return sizes;
        }
    }
}

fn check<T: Scalar>(random: &mut Random, [a, b]: [&Operand<T>; 2], right: Right<T>, error: f64) {
    let ([rows, depth], columns) = (a.dims, b.dims[1]);
    let stride = columns + random.pick(&[0, 0, 5]);
    let ending = Ending::<T>::new(random, columns, (rows - 1) * stride + columns);
    let (mut out, untouched) = (ending.output(), T::from_f64(77.0));
    let gaps = (0..out.len()).filter(|index| index % stride >= columns);
    gaps.clone().for_each(|index| out[index] = untouched);
    gemm(a.matrix(), right, &mut out, stride, &ending.epilogue()).unwrap();
    assert!(gaps.into_iter().all(|index| out[index] == untouched));
    for row in 0..rows {
        for column in 0..columns {
            let (mut sum, index) = (Sum::default(), row * stride + column);
            for at in 0..depth {
                sum.add(a.data[a.index(row, at)].wide() * b.data[b.index(at, column)].wide());
            }
            ending.finished(sum, column, index).assert_near(out[index].wide(), error);
        }
    }
}

pub fn plain<T: Scalar>(random: &mut Random) {
    let rows = &[1, 2, 3, 4, 5, 7, 11, 13, 25, 251];
    let depths = &[0, 1, 2, 7, 16, 33, 64, 129, 515, 1031];
    let columns = &[1, 2, 3, 5, 9, 12, 17, 31, 49, 67, 131, 1027];
    let [rows, depth, columns] = sizes(random, [rows, depths, columns]);
    let (a, b) = (Operand::<T>::new(random, [rows, depth]), Operand::new(random, [depth, columns]));
    let packed = random.flip().then(|| Packed::new(b.matrix()).unwrap());
    let right = packed.as_ref().map_or(Right::Plain(b.matrix()), Right::Packed);
    check(random, [&a, &b], right, T::tolerance());
}

pub fn deep(random: &mut Random) {
    let [rows, columns] = random.pick(&[[3, 2], [1, 5], [5, 3]]);
    let depth = 40_001 + random.below(999);
    let (a, b) = (Operand::new(random, [rows, depth]), Operand::new(random, [depth, columns]));
    check::<f32>(random, [&a, &b], Right::Plain(b.matrix()), f32::tolerance());
}

/// Draws how `weights` are kept, and rounds them to the type that they are then said to come from.
pub fn keeping(random: &mut Random, weights: &mut [f32]) -> Keeping {
    let stored_as = random.pick(&[None, None, Some(Half::Float16), Some(Half::BFloat16)]);
    for weight in weights {
        *weight = match stored_as {
            Some(Half::Float16) => f16::from_f32(*weight).to_f32(),
            Some(Half::BFloat16) => bf16::from_f32(*weight).to_f32(),
            None => *weight,
        };
    }
    Keeping { may_round: random.flip(), stored_as }
}

/// Weights in each form that a model keeps, against rows that the quick forms must set aside.
pub fn kept(random: &mut Random) {
    let rows = &[1, 2, 5, 9, 14, 23, 245];
    let depths = &[33, 64, 97, 257, 513, 1101];
    let [rows, depth, columns] = sizes(random, [rows, depths, &[35, 47, 61, 96, 129, 203]]);
    let mut a = Operand::<f32>::new(random, [rows, depth]);
    let mut b = Operand::<f32>::new(random, [depth, columns]);
    if random.below(8) == 0 {
        // Parallel vectors give the largest sums that their norms allow.
        a.data.fill(3.0);
        b.data.fill(-5.0);
    }
    for _ in 0..random.pick(&[0, 1, 3]) {
        let index = a.index(random.below(rows), random.below(depth));
        a.data[index] = random.pick(&[f32::NAN, f32::INFINITY, f32::NEG_INFINITY]);
    }
    let keeping = keeping(random, &mut b.data);
    let packed = Packed::new(b.matrix()).unwrap().kept(keeping).unwrap();
    let error = if keeping.may_round { ROUNDED_TOLERANCE } else { 1e-5 };
    check(random, [&a, &b], Right::Packed(&packed), error);
    for (index, &weight) in packed.unpacked().unwrap().iter().enumerate() {
        let wanted = b.data[b.index(index / columns, index % columns)];
        assert!((weight - wanted).abs() <= if keeping.may_round { 0.01 } else { 0.0 });
    }
}

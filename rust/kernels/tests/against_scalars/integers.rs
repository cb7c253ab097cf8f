//! Products and convolutions of bytes, and products of floats by weights of a few bits.

use tenvoy_kernels::quantized::nibbles::{self, Blocks, Nibbles};
use tenvoy_kernels::quantized::{self, Affine, Left, Output, SLACK, Scaling, Weights};
use tenvoy_runtime::Buffer;

use crate::cases::{Ending, Random, Scalar, Sum};

fn decoded(byte: u8, signed: bool) -> i32 {
    if signed { (byte as i8).into() } else { byte.into() }
}

/// A line of pixels under a window of a few taps, of which one tap is a plain product. The sums are
/// checked exactly, or as floats, or as bytes again.
pub fn bytes(random: &mut Random) {
    let is_depthwise = random.below(4) == 0;
    let (rows, taps) = (random.pick(&[1, 2, 5, 6, 9, 17, 67]), random.pick(&[1, 1, 2, 3]));
    let (groups, run) = (random.pick(&[1, 1, 3]), random.pick(&[1, 3, 8, 21, 64, 131]));
    let width = random.pick(&[1, 5, 16, 35, 67]);
    let (groups, width) = if is_depthwise { (run, 1) } else { (groups, width) };
    let run = if is_depthwise { 1 } else { run };
    let (pixel, depth, columns) = (groups * run, taps * run, groups * width);
    let [left_signed, right_signed] = [random.flip(), random.flip()];
    let data = random.bytes((rows + taps - 1) * pixel + if is_depthwise { SLACK } else { 0 });
    let mut codes = random.bytes(depth * columns);
    // Small weights, with a few large ones, take the forms whose instructions could saturate.
    let shrink = random.pick(&[1, 2, 4]);
    for code in codes.iter_mut().filter(|_| random.below(64) > 0) {
        *code = (*code as i8 / shrink) as u8 ^ if right_signed { 0 } else { 128 };
    }
    let zero_count = random.pick(&[0, 1, columns]);
    let (left_zero, zeros) = (random.bytes(1)[0], random.bytes(zero_count));
    let strides = if random.flip() { [columns, 1] } else { [1, depth] };
    let dims = [depth, columns];
    let weights = Weights::new(&codes, dims, strides, right_signed, &zeros, groups, is_depthwise);
    let left = Left {
        data: &data,
        affine: Affine::new(1.0, left_zero, left_signed),
        grid: &[[rows, pixel]],
        taps: &(0..taps).map(|tap| tap * pixel).collect::<Vec<_>>(),
        run: if is_depthwise { pixel } else { run },
    };
    let sum = |row: usize, column: usize| {
        let zero = decoded(*zeros.get(column).or(zeros.first()).unwrap_or(&0), right_signed);
        let term = |at: usize| {
            let input = data[(row + at / run) * pixel + column / width * run + at % run];
            let weight = decoded(codes[at * strides[0] + column * strides[1]], right_signed);
            (decoded(input, left_signed) - decoded(left_zero, left_signed)) * (weight - zero)
        };
        (0..depth).map(term).sum::<i32>()
    };
    let ending = Ending { alpha: 1e-3, ..Ending::<f32>::new(random, columns, rows * columns) };
    let scaling = random.flip().then(|| Scaling {
        factor: ending.alpha,
        scales: &[1.0],
        bias: ending.bias.as_deref(),
        residual: ending.residual.as_deref(),
        activation: ending.activation,
        quantized: random.flip().then_some(Affine::new(2.0, 100, false)),
    });
    let gives_bytes = scaling.is_some_and(|scaling| scaling.quantized.is_some());
    let mut out = Buffer::for_overwrite(rows * columns * if gives_bytes { 1 } else { 4 }).unwrap();
    let output = Output { data: &mut out, offsets: None, scaling };
    quantized::multiply(&left, &weights.unwrap(), output).unwrap();
    for index in 0..rows * columns {
        let exact = sum(index / columns, index % columns);
        let wanted = Sum { value: exact.into(), size: exact.abs().into() };
        let wanted = ending.finished(wanted, index % columns, index);
        if gives_bytes {
            let code = (wanted.value / 2.0 + 100.0).clamp(0.0, 255.0);
            assert!((f64::from(out[index]) - code).abs() <= 0.501, "{} is not {code}", out[index]);
        } else if scaling.is_some() {
            wanted
                .assert_near(bytemuck::cast_slice::<_, f32>(&out)[index].wide(), f32::tolerance());
        } else {
            assert_eq!(bytemuck::cast_slice::<_, i32>(&out)[index], exact);
        }
    }
}

pub fn nibbles(random: &mut Random) {
    let (rows, columns) = (random.pick(&[1, 2, 3, 7, 19]), random.pick(&[1, 7, 16, 35, 67]));
    let (bits, block) = (random.pick(&[2, 4, 4, 8]), random.pick(&[16, 32, 128]));
    let depth: usize = random.pick(&[5, 32, 77, 259]);
    let blocks = depth.div_ceil(block);
    let codes = random.bytes(columns * blocks * block * bits / 8);
    let (left, scales) =
        (random.values::<f32>(rows * depth), random.values::<f32>(columns * blocks));
    let zeros: Option<Vec<_>> =
        random.flip().then(|| scales.iter().map(|_| random.below(1 << bits) as f32).collect());
    let source = Blocks {
        codes: &codes,
        bits,
        block,
        scales: &scales,
        zeros: zeros.as_deref(),
        depth,
        columns,
    };
    let ending =
        Ending { alpha: 1.0, in_place: false, ..Ending::new(random, columns, rows * columns) };
    let (mut out, is_coarse) = (ending.output(), random.flip());
    let weights = Nibbles::new(&source).unwrap();
    nibbles::multiply(&left, &weights, is_coarse, &mut out, &ending.epilogue()).unwrap();
    for (index, actual) in out.iter().enumerate() {
        let (row, column, mut sum) = (index / columns, index % columns, Sum::default());
        for at in 0..depth {
            let (bit, group) =
                ((column * blocks * block + at) * bits, column * blocks + at / block);
            let code = usize::from(codes[bit / 8]) >> (bit % 8) & ((1 << bits) - 1);
            let zero = zeros.as_ref().map_or((1 << (bits - 1)) as f32, |zeros| zeros[group]);
            let weight = (code as f64 - zero.wide()) * scales[group].wide();
            sum.value += left[row * depth + at].wide() * weight;
            // Inputs are rounded in proportion to their block's largest, and codes before their zero.
            sum.size += 8.0 * (1 << bits) as f64 * scales[group].wide().abs();
        }
        let error = if is_coarse { 1.0 / 250.0 } else { f32::tolerance() };
        ending.finished(sum, column, index).assert_near(actual.wide(), error);
    }
}

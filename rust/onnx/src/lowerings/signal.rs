//! Fourier transforms, windows and the mel scale.

use std::f64::consts::TAU;

use super::prelude::*;

pub const OPS: &[Lowering] = &[
    ("BlackmanWindow", |n| cosine_window(n, &[0.42, -0.5, 0.08])),
    ("DFT", dft),
    ("HammingWindow", hamming_window),
    ("HannWindow", |n| cosine_window(n, &[0.5, -0.5])),
    ("MelWeightMatrix", mel_weight_matrix),
    ("STFT", stft),
];

fn hamming_window(n: &mut Site) -> Result<()> {
    let (alpha, beta) = if n.opset < 29 { (25.0 / 46.0, 21.0 / 46.0) } else { (0.54, 0.46) };
    let terms = [n.attrs.take_or("alpha", alpha)?, -n.attrs.take_or("beta", beta)?];
    cosine_window(n, &terms)
}

/// The sum of `terms[k] * cos(k * angle)`.
fn cosine_window(n: &mut Site, terms: &[f64]) -> Result<()> {
    let (size, symmetric) = (n.input(0)?.cast(DType::F64), !n.attrs.take_or("periodic", true)?);
    let angle = size.arange() * TAU / (size - f64::from(symmetric));
    let term = |k: usize| (angle * k as f64).op("cos") * terms[k];
    let window = (2..terms.len()).fold(term(1) + terms[0], |sum, k| sum + term(k));
    let dtype = n.attrs.take_or("output_datatype", DType::F32)?;
    n.give(window.cast(dtype))
}

/// Complex numbers from a last axis that has their real parts, and maybe their imaginary ones.
fn to_complex(x: Var) -> Var {
    let missing = x.builder.sizes(&[&0, &(-x.dim(-1) + 2)]);
    let parts = x.op("pad").with("pads", missing).with("axes", [-1]);
    parts.select(-1, 0).op("complex").and(parts.select(-1, 1))
}

fn from_complex(z: Var) -> Var {
    z.op("real").op("stack").and(z.op("imag")).with("axis", -1)
}

/// The frequencies from zero up to half the sampling rate.
fn lower_half<'a>(spectrum: Var<'a>, axis: Var<'a>) -> Var<'a> {
    let end = spectrum.op("shape").op("gather").and(axis).op("floor_divide").and(2) + 1;
    spectrum.op("slice").with("starts", [0]).with("ends", end).with("axes", axis)
}

fn dft(n: &mut Site) -> Result<()> {
    let x = n.input(0)?;
    let (inverse, onesided) =
        (n.attrs.take_or("inverse", false)?, n.attrs.take_or("onesided", false)?);
    let default = if n.opset < 20 { n.attrs.take_or("axis", 1)? } else { -2 };
    let axis = n.optional(2).present().unwrap_or_else(|| n.builder.sizes(&[&default]));
    // A negative axis counts the one that holds the two parts.
    let axis = axis.op("less").and(0).choose(axis + 1, axis);
    let real = inverse && onesided;
    let attrs = attrs! { inverse: inverse, real: real, scale: if inverse { "n" } else { "none" } };
    // These are the precisions of NumPy, whose rounding the standard's cases are strict enough to see.
    let wide = if inverse && !onesided { x.widened() } else { x.cast(DType::F64) };
    let y = to_complex(wide).op("fft").with("axis", axis).with("n", n.optional(1)).with_all(attrs);
    let y = if real {
        y.unsqueeze([-1])
    } else {
        from_complex(if onesided { lower_half(y, axis) } else { y })
    };
    n.give(y.cast_like(x))
}

fn stft(n: &mut Site) -> Result<()> {
    let (signal, step, window) = (n.input(0)?, n.input(1)?, n.optional(2).present());
    let length =
        n.optional(3).present().unwrap_or_else(|| window.map_or(signal.dim(1), |w| w.dim(0)));
    let stop = signal.dim(1) - length + 1;
    let starts = n.builder.op("arange").with("stop", stop).with("step", step).unsqueeze([1]);
    // Exporters also give a real signal without the last axis.
    let samples = signal.widened().reshape([0, 0, -1]);
    let frames = samples.op("gather").and(starts + length.arange()).with("axis", 1);
    let frames = window.map_or(frames, |window| frames * window.unsqueeze([1]));
    let spectra = to_complex(frames).op("fft").with("axis", 2).with("scale", "none");
    let onesided = n.attrs.take_or("onesided", true)?;
    let spectra = if onesided { lower_half(spectra, n.builder.sizes(&[&2])) } else { spectra };
    n.give(from_complex(spectra).narrowed_like(signal))
}

/// Triangles whose corners are evenly spaced in mel and rounded down to the spectrum's bins.
fn mel_weight_matrix(n: &mut Site) -> Result<()> {
    let inputs =
        (0..5).map(|index| Ok(n.input(index)?.cast(DType::F64))).collect::<Result<Vec<_>>>()?;
    let (bands, length, rate) = (inputs[0], inputs[1], inputs[2]);
    let [low, high] = [inputs[3], inputs[4]].map(|hertz| (hertz / 700.0).op("log1p"));
    let mels = (bands + 2.0).arange() * ((high - low) / (bands + 2.0)) + low;
    let corners = (mels.op("expm1") * 700.0 * (length + 1.0) / rate).op("floor");
    let [left, top, right] =
        [(0, -2), (1, -1), (2, i64::MAX)].map(|(start, end)| corners.slice(0, start, end));
    let bins = ((length / 2.0).op("floor") + 1.0).arange().unsqueeze([1]);
    let slope = bins
        .op("less")
        .and(top)
        .choose((bins - left) / (top - left), (right - bins) / (right - top));
    let weights = bins.op("equal").and(top).choose(1.0, slope.op("maximum").and(0.0));
    let dtype = n.attrs.take_or("output_datatype", DType::F32)?;
    n.give(weights.cast(dtype))
}

//! Picks the next token from a decoder's logits.

use tenvoy_ops::{bind, call, find};
use tenvoy_tensor::prelude::*;

/// Applies the temperature, then `top_k`, then `top_p`, as Hugging Face's `generate` does.
pub struct Sampler {
    /// At zero the likeliest token is taken.
    temperature: f64,
    top_k: Option<usize>,
    top_p: f64,
}

impl Sampler {
    pub fn new(attrs: &mut Attrs) -> Result<Self> {
        Ok(Self {
            temperature: attrs.take_or("temperature", 0.0)?,
            top_k: attrs.take("top_k")?,
            top_p: attrs.take_or("top_p", 1.0)?,
        })
    }

    /// The token that `draw`, from 0 up to 1, selects in the last row of one sequence's logits.
    pub fn token(&self, logits: &Tensor, draw: f64) -> Result<i64> {
        let is_one_sequence = logits.shape().iter().rev().skip(2).all(|&size| size == 1);
        let fits = logits.dtype().is_float() && logits.rank() > 0 && !logits.is_empty();
        ensure!(fits && is_one_sequence, Model, "expected one sequence's logits, got {logits:?}");
        let mut row = logits.clone();
        while let &[rows, _, ..] = row.shape() {
            row = row.selected(0, rows - 1)?;
        }
        let mut row = row.contiguous_as(DType::F32)?;
        // A NaN counts as the greatest, so this finds one.
        let best = call("argmax", attrs! {}, &[&row])?.item::<i64>()?;
        let peak = row.slice::<f32>()[best as usize];
        ensure!(peak > f32::NEG_INFINITY, Model, "the greatest of the model's logits is {peak}");
        if self.temperature == 0.0 || peak == f32::INFINITY {
            return Ok(best);
        }
        let count = self.top_k.map_or(row.len(), |k| k.clamp(1, row.len()));
        let mut tokens = None;
        if count < row.len() || self.top_p < 1.0 {
            let found = bind(find("top_k")?, attrs! { k: count })?.run(&mut [row.into()])?.0;
            (row, tokens) = (found[0].as_tensor()?.clone(), Some(found[1].as_tensor()?.clone()));
        }
        // In float64 no temperature overflows, and the sums do not lose the rarest tokens.
        let gaps = call("subtract", attrs! {}, &[&row, &Tensor::scalar(f64::from(peak))?])?;
        let gaps = call("divide", attrs! {}, &[&gaps, &Tensor::scalar(self.temperature)?])?;
        let weights = call("exp", attrs! {}, &[&gaps])?;
        let sums = call("cumsum", attrs! { axis: 0 }, &[&weights])?.contiguous_as(DType::F64)?;
        let sums = sums.slice::<f64>();
        let enough = self.top_p * sums[count - 1];
        let last = sums.partition_point(|&sum| sum < enough).min(count - 1);
        let chosen = sums[..last].partition_point(|&sum| sum <= draw * sums[last]);
        tokens.map_or(Ok(chosen as i64), |tokens| tokens.selected(0, chosen)?.item())
    }
}

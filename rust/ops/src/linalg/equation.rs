//! Reads einsum's equations.

use tenvoy_tensor::prelude::*;

/// A letter, or from `HIDDEN` up an axis under an ellipsis, counted from the right.
pub type Labels = Vec<u8>;

const HIDDEN: u8 = 128;
const ELLIPSIS: u8 = b'.';

pub struct Equation {
    inputs: Vec<Labels>,
    output: Labels,
}

impl Equation {
    pub fn parse(text: &str) -> Result<Self> {
        let compact = text.replace(' ', "");
        let term = |term: &str| {
            let labels = term.replacen("...", "", 1);
            let valid = labels.bytes().all(|label| label.is_ascii_alphabetic());
            ensure!(valid, Input, "{term:?} in {text:?} is not letters and at most one ellipsis");
            Ok(term.replacen("...", ".", 1).into_bytes())
        };
        let (left, right) =
            compact.split_once("->").map_or((&*compact, None), |(l, r)| (l, Some(r)));
        let inputs = left.split(',').map(term).collect::<Result<Vec<_>>>()?;
        let uses = |label: u8| inputs.iter().flatten().filter(|&&used| used == label).count();
        let output = match right {
            Some(right) => term(right)?,
            None => [ELLIPSIS].into_iter().chain((b'A'..=b'z').filter(|&l| uses(l) == 1)).collect(),
        };
        for (place, &label) in output.iter().enumerate() {
            let known = (label == ELLIPSIS || uses(label) > 0) && !output[..place].contains(&label);
            ensure!(
                known,
                Input,
                "{} is repeated in the result of {text:?}, or in no input",
                label as char
            );
        }
        Ok(Self { inputs, output })
    }

    /// A label for each axis of each input, and of the result.
    pub fn labels(&self, inputs: &[&Tensor]) -> Result<(Vec<Labels>, Labels)> {
        let (terms, given) = (self.inputs.len(), inputs.len());
        ensure!(terms == given, Input, "the equation has {terms} operands, not {given}");
        let (mut spelled, mut most) = (Vec::new(), 0);
        for (term, input) in self.inputs.iter().zip(inputs) {
            let open = term.contains(&ELLIPSIS);
            let hidden = input.rank().checked_sub(term.len() - usize::from(open));
            let Some(hidden) = hidden.filter(|&hidden| open || hidden == 0) else {
                let term = String::from_utf8_lossy(term).replace('.', "...");
                bail!(Input, "{term:?} does not fit shape {:?}", input.shape())
            };
            spelled.push(expanded(term, hidden));
            most = most.max(hidden);
        }
        Ok((spelled, expanded(&self.output, most)))
    }
}

fn expanded(term: &[u8], hidden: usize) -> Labels {
    let mut labels = Labels::new();
    for &label in term {
        match label {
            ELLIPSIS => labels.extend((HIDDEN..HIDDEN + hidden as u8).rev()),
            letter => labels.push(letter),
        }
    }
    labels
}

//! Counts known n-grams in rows of tokens.

use tenvoy_tensor::prelude::*;

use super::{Keys, rows_and_columns, take_list};
use crate::choices::choices;

choices! {
    enum Mode {
        Count = "TF",
        Presence = "IDF",
        WeightedCount = "TFIDF",
    }
}

/// The n-grams as a trie. A state is a position in the table of its length: `tokens`, then `steps`.
struct Grams {
    tokens: Keys,
    /// For each length from 2 on, the state of a prefix less its last token, paired with that.
    steps: Vec<Keys>,
    /// For each state of each table in turn, the n-gram that ends there, or -1.
    ends: Buffer<i64>,
}

/// `[rows, tokens]` to `[rows, columns]`, or one row to one: ONNX's `TfIdfVectorizer`. `pool` holds
/// the 1-grams from `starts[0]` on, then the 2-grams from `starts[1]`, and so on.
pub fn count_ngrams(attrs: &mut Attrs) -> Result<Op> {
    let mode = attrs.choice("mode", Mode::NAMES)?;
    let [shortest, longest, skips]: [usize; 3] =
        [attrs.take("shortest")?, attrs.take("longest")?, attrs.take("skips")?];
    let (columns, weights) =
        (take_list(attrs, "columns", DType::I64)?, take_list(attrs, "weights", DType::F32)?);
    let grams = Grams::new(
        &take_list(attrs, "pool", DType::I64)?,
        &attrs.take::<Vec<usize>>("starts")?,
        columns.len(),
    )?;
    ensure!(
        weights.is_empty() || weights.len() == columns.len(),
        Input,
        "each n-gram needs one weight"
    );
    let width = columns
        .slice::<i64>()
        .iter()
        .try_fold(0, |width, &column| Ok(shape::size(column)?.saturating_add(1).max(width)))?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let ([rows, len], tokens) = (rows_and_columns(x)?, grams.tokens.positions(x)?);
        let mut out = Tensor::zeros(DType::F32, &[rows, width][2 - x.rank()..])?;
        let weights = if mode == Mode::Count { &[] } else { weights.slice::<f32>() };
        parallel::for_chunks(out.slice_mut::<f32>(), width, 1, |start, out| {
            let row = &tokens.slice::<i64>()[start / width * len..][..len];
            for stride in 1..=skips.saturating_add(1).min(len) {
                // A single token is the same at every stride, and counts once.
                let lengths = if stride == 1 { shortest } else { shortest.max(2) }..=longest;
                let mut count = |length, gram: usize| {
                    if lengths.contains(&length) {
                        let total = &mut out[columns.slice::<i64>()[gram] as usize];
                        let earlier = if mode == Mode::Presence { 0.0 } else { *total };
                        *total = earlier + weights.get(gram).unwrap_or(&1.0);
                    }
                };
                for first in 0..len {
                    grams.each_prefix(&mut row[first..].iter().step_by(stride), &mut count)?;
                }
            }
            Ok(())
        })?;
        Ok(out)
    })
}

/// A step of the trie as one key.
fn step_key(state: i64, token: i64) -> i64 {
    state << 32 | token
}

impl Grams {
    fn new(pool: &Tensor, starts: &[usize], count: usize) -> Result<Self> {
        let tokens = Keys::new(pool)?;
        let ids = tokens.positions(pool)?;
        let ids = ids.slice::<i64>();
        // Each n-gram's place in the pool, its length and the state that it has reached.
        let (mut grams, mut found) = (Buffer::<[i64; 3]>::zeroed(count)?, 0);
        for (length, &start) in (1..).zip(starts) {
            let end = starts.get(length).copied().unwrap_or(ids.len());
            let fits = start <= end && end <= ids.len() && (end - start) % length == 0;
            ensure!(
                fits && found + (end - start) / length <= count,
                Input,
                "the pool does not hold the n-grams listed"
            );
            for at in (start..end).step_by(length) {
                (grams[found], found) = ([at as i64, length as i64, ids[at]], found + 1);
            }
        }
        // The n-grams are in order of length, so those that go on are the last ones.
        let (mut steps, mut ends) = (vec![], Buffer::filled(ids.len() * 2 + 1, -1)?);
        let (mut first, mut offset) = (0, 0);
        for length in 1.. {
            while let Some(&[_, _, state]) =
                grams[..found].get(first).filter(|gram| gram[1] == length)
            {
                (ends[offset + state as usize], first) = (first as i64, first + 1);
            }
            let longer = &mut grams[first..found];
            if longer.is_empty() {
                break;
            }
            let keys = Buffer::from_fn(longer.len(), |i| {
                step_key(longer[i][2], ids[(longer[i][0] + length) as usize])
            })?;
            let keys = Tensor::from_buffer(DType::I64, &[longer.len()], keys)?;
            let table = Keys::new(&keys)?;
            longer
                .iter_mut()
                .zip(table.positions(&keys)?.slice())
                .for_each(|(gram, state)| gram[2] = *state);
            offset += steps.last().unwrap_or(&tokens).count();
            steps.push(table);
        }
        Ok(Self { tokens, steps, ends })
    }

    /// Calls `found(length, n-gram)` for each known n-gram that `tokens` starts with.
    fn each_prefix(
        &self,
        tokens: &mut dyn Iterator<Item = &i64>,
        found: &mut dyn FnMut(usize, usize),
    ) -> Result<()> {
        let (mut table, mut offset) = (&self.tokens, 0);
        let mut state =
            tokens.next().map(|&token| token as usize).filter(|&token| token < table.count());
        for length in 1.. {
            let Some(reached) = state else { break };
            if let Ok(gram) = usize::try_from(self.ends[offset + reached]) {
                found(length, gram);
            }
            let (Some(next), Some(&token)) = (self.steps.get(length - 1), tokens.next()) else {
                break;
            };
            (offset, table) = (offset + table.count(), next);
            state = table.position(step_key(reached as i64, token))?;
            checkpoint(8)?;
        }
        checkpoint(4)
    }
}

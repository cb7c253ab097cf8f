//! Ops that read or make strings. The first input of each is the run's [`Table`].

use std::collections::{BinaryHeap, HashMap};

use tenvoy_runtime::limits::Reservation;
use tenvoy_tensor::prelude::*;

use super::strings::Table;

/// `make(table, position)` gives each string of the result.
fn build(
    args: &Args,
    shape: &[usize],
    make: &dyn Fn(&Table, usize) -> Result<String>,
) -> Result<Tensor> {
    Table::with(args, &mut |table| {
        Tensor::build(shape, |out| {
            for (position, out) in out.iter_mut().enumerate() {
                *out = table.intern(&make(table, position)?)?;
                checkpoint(64)?;
            }
            Ok(())
        })
    })
}

fn indices(args: &Args, input: usize) -> Result<Tensor> {
    args.tensor(input)?.contiguous_as(DType::I64)
}

/// Joins two tensors' strings, with broadcasting.
pub fn join(args: &mut Args) -> Result<Tensor> {
    let shape = shape::broadcast(args.tensor(1)?.shape(), args.tensor(2)?.shape())?;
    let spread = |input| indices(args, input)?.broadcast_to(&shape)?.contiguous();
    let (a, b) = (spread(1)?, spread(2)?);
    build(args, &shape, &|table, at| {
        Ok([table.get(a.slice()[at])?, table.get(b.slice()[at])?].concat())
    })
}

/// Numbers that compare as the strings do. Their indices only tell whether they are equal.
pub fn rank(args: &mut Args) -> Result<Tensor> {
    let x = indices(args, 1)?;
    let _counted = Reservation::new(x.len().saturating_mul(size_of::<(&str, usize)>()))?;
    Table::with(args, &mut |table| {
        let mut texts = BinaryHeap::with_capacity(x.len());
        for (position, &index) in x.slice().iter().enumerate() {
            texts.push((table.get(index)?, position));
        }
        Tensor::build(x.shape(), |ranks| {
            let (mut rank, mut previous) = (0i64, None);
            while let Some((text, position)) = texts.pop() {
                rank -= i64::from(previous.replace(text) != Some(text));
                ranks[position] = rank;
                checkpoint(256 + text.len())?;
            }
            Ok(())
        })
    })
}

/// Numbers as the shortest decimals that read back the same.
pub fn format(args: &mut Args) -> Result<Tensor> {
    let x = args.tensor(1)?;
    let dtype = match x.dtype() {
        dtype @ (DType::F64 | DType::U64) => dtype,
        dtype if dtype.kind() < DTypeKind::Float => DType::I64,
        _ => DType::F32,
    };
    let x = x.contiguous_as(dtype)?;
    build(args, x.shape(), &|_, at| {
        let text = match dtype {
            DType::F32 => x.slice::<f32>()[at].to_string(),
            DType::F64 => x.slice::<f64>()[at].to_string(),
            DType::U64 => x.slice::<u64>()[at].to_string(),
            _ => x.slice::<i64>()[at].to_string(),
        };
        Ok(if text.ends_with("inf") { text.to_ascii_uppercase() } else { text })
    })
}

/// Strings as float64, or with `integers` as int64.
pub fn parse(attrs: &mut Attrs) -> Result<Op> {
    let integers: bool = attrs.take("integers")?;
    Op::new(move |args| {
        let x = indices(args, 1)?;
        let mut out =
            Tensor::for_overwrite(if integers { DType::I64 } else { DType::F64 }, x.shape())?;
        Table::with(args, &mut |table| {
            for (bits, &index) in out.slice_mut::<i64>().iter_mut().zip(x.slice()) {
                let text = table.get(index)?.trim();
                let float: f64 =
                    text.parse().map_err(|_| error!(Input, "{text:?} is not a number"))?;
                *bits = match integers {
                    true => {
                        text.parse().or(text.parse().map(u64::cast_signed)).unwrap_or(float as i64)
                    }
                    false => float.to_bits() as i64,
                };
            }
            Ok(())
        })?;
        Ok(out)
    })
}

/// Drops `stopwords` from one row of strings and changes the `case` of the rest. A row that would be
/// empty holds one empty string.
pub fn normalize(attrs: &mut Attrs) -> Result<Op> {
    type Change = fn(&str) -> String;
    let cases: [(_, Change); 3] =
        [("NONE", str::to_owned), ("LOWER", str::to_lowercase), ("UPPER", str::to_uppercase)];
    let change = attrs.choice("case", &cases)?;
    let fold = cases[usize::from(!attrs.take_or("case_sensitive", false)?)].1;
    let mut stopwords = HashMap::new();
    for word in attrs.take_or::<Vec<String>>("stopwords", vec![])? {
        stopwords.insert(fold(&word), 0usize);
    }
    Op::new(move |args| {
        let x = indices(args, 1)?;
        ensure!(
            matches!(x.shape(), [_] | [1, _]),
            Input,
            "expected one row of strings, got {:?}",
            x.shape()
        );
        let (mut kept, mut len) = (Buffer::zeroed(x.len().max(1))?, 0);
        Table::with(args, &mut |table| {
            for &index in x.slice() {
                let text = table.get(index)?;
                if stopwords.is_empty() || !stopwords.contains_key(&fold(text)) {
                    (kept[len], len) = (table.intern(&change(text))?, len + 1);
                }
            }
            Ok(())
        })?;
        let len = if x.is_empty() { 0 } else { len.max(1) };
        kept.truncate(len);
        Tensor::from_buffer(DType::I64, &[1, len][2 - x.rank()..], kept)
    })
}

type Emit<'a> = &'a mut dyn FnMut(&str) -> Result<()>;

/// Each string's parts along a new last axis, filled up with `pad`, and how many each has.
fn parts(args: &Args, pad: &str, cut: &dyn Fn(&str, Emit) -> Result<()>) -> Result<[Tensor; 2]> {
    let x = indices(args, 1)?;
    Table::with(args, &mut |table| {
        let mut counts = Tensor::zeros(DType::I64, x.shape())?;
        for (count, &index) in counts.slice_mut::<i64>().iter_mut().zip(x.slice()) {
            cut(table.get(index)?, &mut |_| {
                *count += 1;
                Ok(())
            })?;
        }
        let width = counts.slice::<i64>().iter().copied().max().unwrap_or(0) as usize;
        let out = Tensor::build(&[x.shape(), &[width]].concat(), |out: &mut [i64]| {
            out.fill(table.intern(pad)?);
            for (row, &index) in out.chunks_exact_mut(width).zip(x.slice()) {
                let (text, mut len) = (table.get(index)?.to_owned(), 0);
                let _counted = Reservation::new(text.len())?;
                cut(&text, &mut |part| {
                    (row[len], len) = (table.intern(part)?, len + 1);
                    Ok(())
                })?;
            }
            Ok(())
        })?;
        Ok([out, counts])
    })
}

/// As Python's `str.split(delimiter, limit)`; an empty delimiter means runs of white space.
pub fn split(attrs: &mut Attrs) -> Result<Op> {
    let delimiter = attrs.take_or("delimiter", String::new())?;
    let limit = usize::try_from(attrs.take_or::<i64>("limit", -1)?).unwrap_or(usize::MAX);
    Op::new(move |args| {
        parts(args, "", &|mut rest, emit| {
            for splits in 0.. {
                let cut = if delimiter.is_empty() {
                    rest = rest.trim_start();
                    if rest.is_empty() {
                        break;
                    }
                    rest.split_once(char::is_whitespace)
                } else {
                    rest.split_once(&delimiter)
                };
                let Some((part, after)) = cut.filter(|_| splits < limit) else { return emit(rest) };
                emit(part)?;
                rest = after;
            }
            Ok(())
        })
    })
}

/// Tokens of at least `shortest` characters, filled up with `pad`. A token is a run of characters
/// within `ranges`, pairs of code points; with `single`, one such character. With `mark`, each
/// string's tokens are put between the characters for the start and the end of text.
pub fn tokenize(attrs: &mut Attrs) -> Result<Op> {
    let ranges: Vec<i64> = attrs.take("ranges")?;
    let (single, mark) = (attrs.take_or("single", false)?, attrs.take_or("mark", false)?);
    let (shortest, pad): (usize, String) = (attrs.take("shortest")?, attrs.take("pad")?);
    let outside = move |c: char| {
        !ranges.chunks_exact(2).any(|range| (range[0]..=range[1]).contains(&(c as i64)))
    };
    Op::new(move |args| {
        parts(args, &pad, &|text, emit| {
            if mark {
                emit("\u{2}")?;
            }
            for run in text.split(&outside).filter(|run| !run.is_empty()) {
                if single {
                    run.char_indices().try_for_each(|(at, c)| emit(&run[at..at + c.len_utf8()]))?;
                } else if run.chars().count() >= shortest {
                    emit(run)?;
                }
            }
            if mark { emit("\u{3}") } else { Ok(()) }
        })
    })
}

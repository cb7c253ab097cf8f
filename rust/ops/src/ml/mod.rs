//! Classical machine learning: trees, support vectors, encoders and text.

mod lookup;
mod ngrams;
mod scores;
pub mod strings;
mod svm;
mod text;
mod trees;

pub use lookup::Keys;
use tenvoy_tensor::prelude::*;

pub const OPS: &[Entry] = &[
    Entry::fresh("tree_ensemble", trees::tree_ensemble),
    Entry::fresh("one_against_one", svm::one_against_one),
    Entry::sharing("finish_scores", scores::finish_scores),
    Entry::fresh("normalize_rows", scores::normalize_rows),
    Entry::fresh("lookup", lookup::lookup),
    Entry::fresh("count_ngrams", ngrams::count_ngrams),
    Entry::sharing("open_strings", |_| Op::new(strings::open)),
    Entry::sharing("close_strings", |_| Op::new(strings::close)),
    Entry::fresh("join_strings", |_| Op::new(text::join)),
    Entry::fresh("rank_strings", |_| Op::new(text::rank)),
    Entry::fresh("split_strings", text::split).shaped_by(0),
    Entry::fresh("normalize_strings", text::normalize).shaped_by(0),
    Entry::fresh("tokenize_strings", text::tokenize).shaped_by(0),
    Entry::fresh("format_numbers", |_| Op::new(text::format)),
    Entry::fresh("parse_numbers", text::parse),
];

/// Takes a tensor attribute as row-major elements of `dtype`; if absent, there are none.
fn take_list(attrs: &mut Attrs, name: &str, dtype: DType) -> Result<Tensor> {
    match attrs.take::<Option<Tensor>>(name)? {
        Some(list) => list.contiguous_as(dtype),
        None => Tensor::zeros(dtype, &[0]),
    }
}

/// `[rows, columns]` of a matrix, or of a vector as one row.
fn rows_and_columns(x: &Tensor) -> Result<[usize; 2]> {
    if x.rank() == 1 { Ok([1, x.len()]) } else { x.dims() }
}

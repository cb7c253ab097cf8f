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
    ("tree_ensemble", trees::tree_ensemble),
    ("one_against_one", svm::one_against_one),
    ("finish_scores", scores::finish_scores),
    ("normalize_rows", scores::normalize_rows),
    ("lookup", lookup::lookup),
    ("count_ngrams", ngrams::count_ngrams),
    ("open_strings", |_| Op::new(strings::open)),
    ("close_strings", |_| Op::new(strings::close)),
    ("join_strings", |_| Op::new(text::join)),
    ("rank_strings", |_| Op::new(text::rank)),
    ("split_strings", text::split),
    ("normalize_strings", text::normalize),
    ("tokenize_strings", text::tokenize),
    ("format_numbers", |_| Op::new(text::format)),
    ("parse_numbers", text::parse),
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

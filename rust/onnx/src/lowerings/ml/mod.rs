//! The `ai.onnx.ml` domain.

mod encoders;
mod features;
mod linear;
mod trees;

use super::prelude::*;

pub const OPS: &[Lowering] = &[
    ("ai.onnx.ml.ArrayFeatureExtractor", features::array_feature_extractor),
    ("ai.onnx.ml.Binarizer", features::binarizer),
    ("ai.onnx.ml.CastMap", encoders::cast_map),
    ("ai.onnx.ml.CategoryMapper", encoders::category_mapper),
    ("ai.onnx.ml.DictVectorizer", encoders::dict_vectorizer),
    ("ai.onnx.ml.FeatureVectorizer", features::feature_vectorizer),
    ("ai.onnx.ml.Imputer", features::imputer),
    ("ai.onnx.ml.LabelEncoder", encoders::label_encoder),
    ("ai.onnx.ml.LinearClassifier", linear::linear_classifier),
    ("ai.onnx.ml.LinearRegressor", linear::linear_regressor),
    ("ai.onnx.ml.Normalizer", features::normalizer),
    ("ai.onnx.ml.OneHotEncoder", encoders::one_hot_encoder),
    ("ai.onnx.ml.SVMClassifier", linear::svm_classifier),
    ("ai.onnx.ml.SVMRegressor", linear::svm_regressor),
    ("ai.onnx.ml.Scaler", features::scaler),
    ("ai.onnx.ml.TreeEnsemble", trees::tree_ensemble),
    ("ai.onnx.ml.TreeEnsembleClassifier", trees::classifier),
    ("ai.onnx.ml.TreeEnsembleRegressor", trees::regressor),
    ("ai.onnx.ml.ZipMap", encoders::zip_map),
];

/// In the order of the codes that `TreeEnsemble` uses.
const TRANSFORMS: [(&str, &str); 5] = [
    ("NONE", "none"),
    ("SOFTMAX", "softmax"),
    ("LOGISTIC", "logistic"),
    ("SOFTMAX_ZERO", "softmax_zero"),
    ("PROBIT", "probit"),
];

/// Takes a list of numbers; an absent one is empty.
fn take_list(n: &mut Site, name: &str, dtype: DType) -> Result<Tensor> {
    n.list_tensor(name, dtype)?.map_or_else(
        || Tensor::zeros(dtype, &[0]),
        |list| list.reshaped(&[list.len()])?.contiguous(),
    )
}

/// Integers, or strings as their indices.
struct Categories {
    values: Tensor,
    text: bool,
}

impl Categories {
    /// Takes two attributes, of which one must have values.
    fn take(n: &mut Site, integers: &str, strings: &str) -> Result<Self> {
        let (numbers, texts) = (take_list(n, integers, DType::I64)?, n.take_strings(strings)?);
        ensure!(
            numbers.is_empty() != texts.is_empty(),
            Model,
            "either {integers} or {strings} must be given"
        );
        Ok(Self {
            text: numbers.is_empty(),
            values: if numbers.is_empty() { texts } else { numbers },
        })
    }
}

fn transformed<'a>(scores: Var<'a>, transform: &'static str) -> Var<'a> {
    if transform == "none" {
        scores
    } else {
        scores.op("finish_scores").with("transform", transform)
    }
}

fn give_regression(n: &mut Site, scores: Var) -> Result<()> {
    let transform = n.attrs.choice("post_transform", &TRANSFORMS)?;
    n.give(transformed(scores, transform))
}

/// Gives the label and the scores. Two classes may share one score: a margin, or if it is
/// `never_negative` and not transformed, the second class's probability.
fn give_classification(
    n: &mut Site,
    scores: Var,
    columns: usize,
    labels: Categories,
    never_negative: bool,
) -> Result<()> {
    let transform = n.attrs.choice("post_transform", &TRANSFORMS)?;
    let is_probability = transform == "probit" || transform == "none" && never_negative;
    let opposite_from =
        (columns == 1 && labels.values.len() == 2).then_some(f64::from(u8::from(is_probability)));
    ensure!(
        opposite_from.is_some() || columns == labels.values.len(),
        Model,
        "{columns} scores do not suit the labels"
    );
    let node = scores
        .op("finish_scores")
        .with("transform", transform)
        .with("opposite_from", opposite_from);
    let outputs = node.with("labels", labels.values).outputs(2);
    n.give_all(&[outputs[1].text_if(labels.text), outputs[0]])
}

/// The input as `[rows, features]`; a vector is one row.
fn rows<'a>(n: &Site<'a, '_>, dtype: DType) -> Result<Var<'a>> {
    let x = n.input(0)?;
    Ok(if x.fact().rank == Some(2) { x } else { x.op("flatten").with("axis", -1) }.cast(dtype))
}

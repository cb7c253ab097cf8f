"""Models as scikit-learn, XGBoost and LightGBM export them, against onnxruntime."""

import importlib

import numpy as np
import pytest

import tenvoy as tv
from support.graphs import assert_same, onnxruntime_outputs, outputs_of
from support.oracle import oracle

MODULES = """decomposition ensemble feature_selection impute linear_model naive_bayes
neighbors pipeline preprocessing svm tree"""


def dataset(target, missing=False, dtype=np.float32):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((300, 6)).astype(dtype)
    x[:, 5] = rng.integers(0, 9, 300)
    value = x[:, 0] + x[:, 1] * x[:, 2] + np.isin(x[:, 5], [1, 4, 7]) + rng.standard_normal(300) / 4
    if missing:
        x[:, :5][rng.random((300, 5)) < 0.1] = np.nan
    classes = np.digitize(value, [-0.3, 0.9])
    return x, {
        "value": value,
        "values": np.stack([value, -(value**2)], 1),
        "binary": (value > 0.4).astype(np.int64),
        "classes": classes,
        "names": np.array(["low", "mitté", "high"])[classes],
    }[target]


@oracle
def exported(estimator, x, y, options):
    """`estimator` is an expression over scikit-learn's estimators and the boosting libraries'."""
    import lightgbm
    import onnxmltools
    import xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType
    from skl2onnx import to_onnx

    names = {"xgboost": xgboost, "lightgbm": lightgbm}
    for module in MODULES.split():
        names |= vars(importlib.import_module(f"sklearn.{module}"))
    model = eval(estimator, names | {"pipeline": names["make_pipeline"]})
    np.random.seed(0)
    types = [("X", FloatTensorType([None, x.shape[1]]))]
    if estimator.startswith("xgboost"):
        converted = onnxmltools.convert_xgboost(model.fit(x, y), initial_types=types)
    elif estimator.startswith("lightgbm"):
        model.set_params(verbose=-1, n_jobs=1).fit(x, y, categorical_feature=[5])
        converted = onnxmltools.convert_lightgbm(model, initial_types=types, **options)
    else:
        opsets = {"": 21, "ai.onnx.ml": 3}
        converted = to_onnx(model.fit(x, y), x[:1], options=options or None, target_opset=opsets)
    return converted.SerializeToString()


def check(estimator, target, tolerance=2e-5, missing=False, dtype=np.float32, **options):
    x, y = dataset(target, missing, dtype)
    model = exported(estimator, x[:200], y[:200], options)
    loaded = tv.load(model)
    # Rows go through trees 16 at a time, and the rest one by one.
    for rows in [x[163:], x[250:251]]:
        expected = onnxruntime_outputs(model, {"X": rows})
        assert_same(list(loaded.predict([rows]).values()), expected, tolerance)
    return loaded


CLASSIFIERS = [
    "DecisionTreeClassifier()",
    "RandomForestClassifier(21, min_samples_leaf=3)",
    "GradientBoostingClassifier(n_estimators=8)",
    "LogisticRegression()",
    "LinearSVC()",
    "SVC()",
    "SVC(kernel='poly', coef0=1, probability=True)",
    "NuSVC(kernel='sigmoid', gamma=0.01)",
    "pipeline(StandardScaler(), PCA(4), SGDClassifier('log_loss', alpha=0.1))",
    "pipeline(MinMaxScaler(), SelectKBest(k=4), GaussianNB())",
    "AdaBoostClassifier(n_estimators=4)",
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", CLASSIFIERS)
def test_scikit_learn_classifiers(estimator):
    check(estimator, "binary", tolerance=2e-4)
    check(estimator, "names", tolerance=2e-4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        ("ExtraTreesRegressor(19)", "values"),
        ("GradientBoostingRegressor(n_estimators=20)", "value"),
        ("Ridge()", "values"),
        ("SVR()", "value"),
        ("LinearSVR()", "value"),
        ("OneClassSVM()", "value"),
        ("IsolationForest(n_estimators=3)", "value"),
        ("KNeighborsRegressor()", "value"),
        ("pipeline(RobustScaler(), Normalizer(), Binarizer(threshold=0.1), Ridge())", "value"),
        ("pipeline(KBinsDiscretizer(encode='onehot-dense'), Ridge())", "value"),
    ],
)
def test_other_scikit_learn_estimators(estimator, target):
    check(estimator, target)


def test_missing_values_raw_scores_and_doubles():
    check("pipeline(SimpleImputer(), LogisticRegression())", "classes", missing=True)
    check("RandomForestRegressor(5)", "value", missing=True)
    check("GradientBoostingClassifier(n_estimators=5)", "binary", raw_scores=True, zipmap=False)
    check("Ridge()", "value", dtype=np.float64)


@pytest.mark.parametrize("library", ["xgboost.XGB", "lightgbm.LGBM"])
def test_boosting_libraries(library):
    for kind, target in [
        ("Classifier", "binary"),
        ("Classifier", "classes"),
        ("Regressor", "value"),
    ]:
        extra = ", min_data_per_group=5, cat_smooth=1" if "LGBM" in library else ", n_jobs=1"
        check(f"{library}{kind}(n_estimators=12{extra})", target, missing=True)


def test_zipmap_and_string_labels_at_the_boundary():
    model = check("LogisticRegression()", "names")
    label, scores = model.outputs
    assert (label.dtype.name, scores.containers) == ("string", ("sequence", "map"))
    assert (scores.key_dtype.name, scores.dtype) == ("string", tv.float32)
    labels, maps = model.predict([np.zeros((0, 6))]).values()
    assert (labels.shape, labels.dtype, maps) == ((0,), object, [])
    assert model.profile([np.zeros((2, 6))]).nodes
    model.resize([(4, 6)])
    assert model.outputs[0].shape == (4,)


@oracle
def exported_table(columns, y):
    import pandas
    from skl2onnx import to_onnx
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

    table = pandas.DataFrame(columns).astype({"city": object, "size": object})
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["city", "floor"]),
        (OrdinalEncoder(), ["size"]),
        (StandardScaler(), ["price"]),
    )
    model = make_pipeline(columns, RandomForestClassifier(5, random_state=0)).fit(table, y)
    return to_onnx(model, table[:1]).SerializeToString()


def test_a_table_with_text_columns():
    rng = np.random.default_rng(0)
    columns = {
        "city": rng.choice(["Oslo", "Zürich", "東京"], 99).astype(object),
        "size": rng.choice(["S", "M", "L"], 99).astype(object),
        "floor": rng.integers(0, 4, 99, np.int64),
        "price": rng.random(99, np.float32),
    }
    model = exported_table(columns, rng.choice(["buy", "pass"], 99))
    feeds = {name: column.reshape(-1, 1) for name, column in columns.items()}
    feeds["city"][3] = "Lima"
    expected = onnxruntime_outputs(model, feeds)
    assert_same(outputs_of(model, feeds), expected)
    as_people_have_them = {"city": feeds["city"].tolist(), "size": feeds["size"].astype(str)}
    assert_same(outputs_of(model, feeds | as_people_have_them), expected)


@oracle
def exported_text_model(documents, labels):
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import StringTensorType
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression())
    types, options = [("X", StringTensorType([None, 1]))], {TfidfVectorizer: {"locale": "C"}}
    return to_onnx(
        model.fit(documents, labels), initial_types=types, options=options
    ).SerializeToString()


def test_text_classification():
    rng = np.random.default_rng(0)
    words = ["the", "Cat", "sat", "ON", "my", "mat,", "dog's", "42", "ran", "far.", "x_y"]
    documents = [" ".join(rng.choice(words, rng.integers(1, 12))) for _ in range(60)]
    model = exported_text_model(documents[:40], rng.integers(0, 3, 40))
    feeds = {"X": np.array([*documents[40:], "", "unseen words"], object).reshape(-1, 1)}
    assert_same(outputs_of(model, feeds), onnxruntime_outputs(model, feeds))

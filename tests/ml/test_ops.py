"""The ops of ai.onnx.ml and those on strings, one by one, against onnxruntime."""

import itertools
import statistics

import numpy as np
import pytest

import tenvoy as tv
from support.graphs import assert_same, check, model_of, node, outputs_of
from support.onnx_text import parsed

ML = "ai.onnx.ml."
F = np.float32


def strings(*values):
    return np.array(values, object)


def test_feature_ops():
    x = F([[1, -2, np.nan], [0, 0, 0], [4, 0.5, 3]])
    feeds = {"x": x, "finite": np.nan_to_num(x), "i": np.int64([[2, 0], [0, 7]]), "v": F([5, 6, 7])}
    for op, inputs, attrs in [
        ("Imputer", "x", {"imputed_value_floats": [7.0, 8, 9], "replaced_value_float": np.nan}),
        ("Imputer", "x", {"imputed_value_floats": [7.0], "replaced_value_float": 0.0}),
        ("Imputer", "i", {"imputed_value_int64s": [5], "replaced_value_int64": 7}),
        ("Scaler", "i", {"offset": [1.0, 2], "scale": [0.5, 3]}),
        ("Binarizer", "finite", {"threshold": 0.5}),
        ("Normalizer", "finite", {"norm": "L1"}),
        ("Normalizer", "v", {"norm": "L2"}),
        ("Normalizer", "i", {"norm": "MAX"}),
        ("FeatureVectorizer", "x finite", {"inputdimensions": [2, 4]}),
        ("ArrayFeatureExtractor", "x columns", {}),
        ("ArrayFeatureExtractor", "v columns", {}),
        ("LinearRegressor", "v", {"coefficients": [1.0, 2, 3, 4, 5, 6], "targets": 2}),
    ]:
        check([node(ML + op, inputs, **attrs)], feeds, {"columns": np.int64([[2], [0]])})


def test_post_transforms():
    x = F([[0.2, 0, 0.7], [1e-6, 0.5, 0.999]])
    identity = {"coefficients": np.eye(3).ravel().tolist(), "targets": 3}
    for name in ["SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]:
        check([node(ML + "LinearRegressor", "x", post_transform=name, **identity)], {"x": x})
    # onnxruntime's probit is good to three digits only.
    model = model_of(
        [node(ML + "LinearRegressor", "x", post_transform="PROBIT", **identity)], {"x": x}
    )
    expected = [statistics.NormalDist().inv_cdf(p) if p else -np.inf for p in x.ravel().tolist()]
    assert_same(outputs_of(model, {"x": x}), [F(expected).reshape(x.shape)], tolerance=1e-6)


def test_encoders():
    feeds = {"strings": strings("b", "?", "", "é"), "int64s": np.int64([3, -9, 2**40, 0])}
    feeds["floats"] = F([0.5, np.nan, 7, -1])
    lists = {"strings": ["é", "b", ""], "int64s": [0, 2**40, 3], "floats": [np.nan, 0.5, -1.0]}
    for keys, values in itertools.product(lists, lists):
        attrs = {f"keys_{keys}": lists[keys], f"values_{values}": lists[values][::-1]}
        check([node(ML + "LabelEncoder", keys, **attrs)], feeds, opsets={"ai.onnx.ml": 4})
    both = {"cats_strings": lists["strings"], "cats_int64s": lists["int64s"]}
    for name in ["strings", "int64s"]:
        check([node(ML + "CategoryMapper", name, default_string="none", **both)], feeds)
        old = node(ML + "LabelEncoder", name, classes_strings=list("abcd"), default_int64=9)
        check([old], feeds, opsets={"ai.onnx.ml": 1})
        categories = {f"cats_{name}": lists[name]}
        check([node(ML + "OneHotEncoder", name, **categories)], feeds)
        strict = model_of([node(ML + "OneHotEncoder", name, zeros=0, **categories)], feeds)
        with pytest.raises(tv.InputError, match="element 1 is not one of the 3 categories"):
            outputs_of(strict, feeds)


def test_maps_as_inputs():
    vectorizer = node(ML + "DictVectorizer", "x", string_vocabulary=["a", "b", "c"])
    model = check([vectorizer], {"x": {"c": 1.5, "z": 4.0, "a": 2.0}})
    assert outputs_of(model, {"x": {}})[0].tolist() == [[0, 0, 0]]
    with pytest.raises(tv.InputError, match="is a map, not list"):
        outputs_of(model, {"x": [1.0, 2.0]})
    for attrs in [{}, {"map_form": "SPARSE", "max_map": 5}, {"cast_to": "TO_INT64"}]:
        check([node(ML + "CastMap", "x", **attrs)], {"x": {3: 1.5, 0: 2.0, 9: 4.0}})


def test_strings_move_compare_and_convert():
    feeds = {"x": strings(["a", "b c"], ["", " ü "]), "n": strings("1.5", "-2e3", "7")}
    feeds["i"] = np.int64([5, -(2**62)])
    constants = {"known": strings("a", "z"), "one": np.int64([1])}
    for nodes in [
        [node("Transpose", "x", "t"), node("Concat", "t x", axis=0)],
        [node("Equal", "x known", "same"), node("Where", "same known x")],
        [node("Constant", "", "c", value_strings=["p", "q"]), node("StringConcat", "x c")],
        [node("StringConcat", "known known", "twice"), node("Equal", "twice x")],
        [node("Gather", "n one", "g"), node("Cast", "g", to=1)],
        [node("Shape", "n", "s"), node("Cast", "s", to=1)],
        [node("Cast", "i", "t", to=8), node("Cast", "t", to=7)],
        [node("Cast", "i", to=8)],
        [node("StringSplit", "x", "parts counts")],
        [node("StringSplit", "n", "parts counts", delimiter="e", maxsplit=1)],
    ]:
        check(nodes, feeds, constants)


def test_unique_strings_are_sorted_by_their_text():
    feeds = {"x": strings(["z", "é"], ["ab", ""], ["z", "é"], ["ab", "Z"], ["a", "z"])}
    for attrs in [{}, {"sorted": 0}, {"axis": 0}, {"axis": -1}]:
        check([node("Unique", "x", "y firsts inverse counts", **attrs)], feeds)


def test_normalizer_and_tokenizer():
    feeds = {"x": strings("The cat", "ON", "a.b  c-d_9", "")}
    for case, sensitive in itertools.product(["NONE", "LOWER", "UPPER"], [0, 1]):
        attrs = {"case_change_action": case, "is_case_sensitive": sensitive, "locale": "C"}
        check([node("StringNormalizer", "x", stopwords=["on"], **attrs)], feeds)
    common = {"mark": 0, "mincharnum": 1, "pad_value": "#"}
    for attrs in [
        {"tokenexp": "[a-zA-Z0-9_]+", "mincharnum": 2},
        {"tokenexp": r"\S+", "mark": 1},
        {"tokenexp": r"[^ \d.-]+"},
        {"tokenexp": "."},
        {"separators": [" ", r"\.", "-"]},
        {"separators": [""]},
    ]:
        check([node("com.microsoft.Tokenizer", "x", **common | attrs)], feeds)
    with pytest.raises(tv.UnsupportedError, match="single class of characters"):
        tv.load(model_of([node("com.microsoft.Tokenizer", "x", tokenexp="ab|c", **common)], feeds))


def test_random_ngram_counts():
    rng = np.random.default_rng(0)
    for mode, shortest, longest, skips in itertools.product(
        ["TF", "IDF", "TFIDF"], [1, 2], [2, 3], [0, 2]
    ):
        grams = [
            rng.permutation(list(itertools.product(range(4), repeat=n)))[: 3 * n] for n in (1, 2, 3)
        ]
        attrs = {
            "pool_int64s": [int(token) for some in grams for token in some.ravel()],
            "ngram_counts": [0, 3, 15],
            "ngram_indexes": list(range(18)),
            "weights": rng.random(18).tolist(),
            "mode": mode,
            "min_gram_length": shortest,
            "max_gram_length": longest,
            "max_skip_count": skips,
        }
        check([node("TfIdfVectorizer", "x", **attrs)], {"x": rng.integers(0, 5, (3, 30), np.int64)})


def test_bad_strings_are_named_and_the_next_call_works():
    model = tv.load(model_of([node("Cast", "x", to=1)], {"x": strings("1")}))
    for value, message in [
        ([1.5], "must hold strings, not the float 1.5"),
        ([None], "must hold strings"),
        (["\ud800"], "not valid text"),
        ([b"\xff"], "not valid text"),
        (["one"], '"one" is not a number'),
        ([["1"]], "wrong rank"),
    ]:
        with pytest.raises(tv.InputError, match=message):
            model.predict({"x": value})
    assert model.predict({"x": [b"2", "3"]})["y"].tolist() == [2, 3]


@pytest.mark.parametrize(
    "nodes",
    [
        """s = If(go) <then_branch = t () => (p) { p = Identity(x) },
                       else_branch = e () => (q) { q = Identity(x) }>""",
        "s = Scan(x) <num_scan_inputs = 1, body = b (item) => (same) { same = Identity(item) }>",
        """s = Loop(two, go, x) <body = b (i, c, state) => (d, next, float unused) {
            d = Identity(c)
            next = Identity(state)
            unused = Cast<to = 1>(i)
        }>""",
    ],
    ids=["If", "Scan", "Loop"],
)
def test_strings_pass_through_subgraphs_that_declare_no_types(nodes):
    head = "g (string[2] x) => (float[2] y) <bool go = {1}, int64 two = {2}>"
    model = parsed(f"{head} {{ {nodes} y = Cast<to = 1>(s) }}")
    assert tv.load(model).predict([["7.5", "3"]])["y"].tolist() == [7.5, 3]


def test_empty_strings_count_as_zero():
    feeds = {"x": strings("", "a", "", "b")}
    assert outputs_of(model_of([node("NonZero", "x")], feeds), feeds)[0].tolist() == [[1, 3]]


def test_a_sequence_input_holds_strings():
    model = parsed("""g (seq(string[n]) texts) => (float[n] y) {
        first = Constant<value_int = 0>()
        item = SequenceAt(texts, first)
        y = Cast<to = 1>(item)
    }""")
    assert tv.load(model).predict([[["2.5", "-7"]]])["y"].tolist() == [2.5, -7]

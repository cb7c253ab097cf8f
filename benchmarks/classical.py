"""Models from scikit-learn, XGBoost and LightGBM beside onnxruntime, on one row and on 5,000.

Each is fitted to seeded synthetic data with 30 features, and exported without ZipMap. A time is the
median of the calls in a tenth of a second, on equal threads. The scores must agree with
onnxruntime's to 1e-4 of the largest.
"""

import re

import numpy as np

from beside_onnxruntime import compare, model_file
from harness import arguments


def estimators():
    """Each estimator and its number of classes."""
    from lightgbm import LGBMClassifier
    from sklearn import ensemble, linear_model, svm
    from xgboost import XGBClassifier

    return {
        "random forest": (ensemble.RandomForestClassifier(100, random_state=0), 5),
        "gradient boosting": (ensemble.GradientBoostingClassifier(max_features=8), 2),
        "XGBoost": (XGBClassifier(n_estimators=200, max_depth=6), 2),
        "LightGBM": (LGBMClassifier(n_estimators=100, verbose=-1), 3),
        "logistic regression": (linear_model.LogisticRegression(), 5),
        "SVC": (svm.SVC(), 2),
    }


def exported(estimator, x):
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType
    from skl2onnx import to_onnx

    library, types = type(estimator).__module__, [("X", FloatTensorType([None, x.shape[1]]))]
    if library.startswith("xgboost"):
        return onnxmltools.convert_xgboost(estimator, initial_types=types)
    if library.startswith("lightgbm"):
        return onnxmltools.convert_lightgbm(estimator, initial_types=types, zipmap=False)
    return to_onnx(estimator, x[:1], options={"zipmap": False})


if __name__ == "__main__":
    from sklearn.datasets import make_classification

    args = arguments(__doc__).parse_args()
    cases = []
    for name, (estimator, classes) in estimators().items():
        if not re.search(args.filter, name):
            continue
        x, y = make_classification(10_000, 30, n_informative=12, n_classes=classes, random_state=0)
        x, path = x.astype(np.float32), model_file(name)
        if not path.exists():
            path.write_bytes(exported(estimator.fit(x[:5000], y[:5000]), x).SerializeToString())
        cases += [(f"{name}, {rows}", str(path), {"X": x[-rows:]}) for rows in (1, 5000)]
    compare(cases, args.hosts)

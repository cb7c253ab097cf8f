"""Small random decoders with each kind of cache, and greedy decoding by onnxruntime."""

import numpy as np

from support.oracle import oracle

VOCABULARY, HEADS, SIZE = 53, 2, 16
_CACHES = "float[batch, 2, past, 16] past_key_values.0.key, float[batch, 2, past, 16] past_value"
_PRESENTS = "float[batch, 2, total, 16] present.0.key, float[batch, 2, total, 16] present_value"
_PROJECTIONS = "q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv)"
_IN_HEADS = """
    heads = Constant<value_ints = [0, 0, 2, 16]>() flat = Constant<value_ints = [0, 0, 32]>()
    q4 = Reshape(q, heads) k4 = Reshape(k, heads) v4 = Reshape(v, heads)
    qh = Transpose<perm = [0, 2, 1, 3]>(q4) kh = Transpose<perm = [0, 2, 1, 3]>(k4)
    vh = Transpose<perm = [0, 2, 1, 3]>(v4)
"""
# Each has its carried inputs, its carried outputs, and the nodes that make `a` of `x`.
_LAYERS = {
    "concat": (
        _CACHES,
        _PRESENTS,
        f"""{_PROJECTIONS} {_IN_HEADS}
        present.0.key = Concat<axis = 2>(past_key_values.0.key, kh)
        present_value = Concat<axis = -2>(past_value, vh)
        kt = Transpose<perm = [0, 1, 3, 2]>(present.0.key) raw = MatMul(qh, kt)
        counts = CumSum(attention_mask, one) middle = Constant<value_ints = [1, 2]>()
        sides = Constant<value_ints = [1, 3]>() keys = Unsqueeze(counts, middle)
        ends = Add(position_ids, one) queries = Unsqueeze(ends, sides)
        seen = LessOrEqual(keys, queries) low = Constant<value_float = -1e30>()
        scores = Where(seen, raw, low) weights = Softmax(scores)
        mixed = MatMul(weights, present_value) by_row = Transpose<perm = [0, 2, 1, 3]>(mixed)
        a = Reshape(by_row, flat)""",
    ),
    "attention": (
        _CACHES,
        _PRESENTS,
        f"""{_PROJECTIONS}
        a, present.0.key, present_value = Attention<q_num_heads = 2, kv_num_heads = 2,
            is_causal = 1>(q, k, v, , past_key_values.0.key, past_value)""",
    ),
    "stacked": (
        "float[2, batch, 2, past, 16] past_0",
        "float[2, batch, 2, total, 16] present_0",
        """w = Concat<axis = 1>(wq, wk, wv)
        a, present_0 = com.microsoft.Attention<num_heads = 2, unidirectional = 1>(
            x, w, bias, , past_0)""",
    ),
    "grouped": (
        _CACHES,
        _PRESENTS,
        f"""{_PROJECTIONS}
        axis = Constant<value_ints = [1]>() sums = ReduceSum<keepdims = 0>(attention_mask, axis)
        lasts = Sub(sums, one) last = Cast<to = 6>(lasts)
        sizes = Shape(attention_mask) size = Gather(sizes, one) total = Cast<to = 6>(size)
        a, present.0.key, present_value = com.microsoft.GroupQueryAttention<num_heads = 2,
            kv_num_heads = 2>(q, k, v, past_key_values.0.key, past_value, last, total)""",
    ),
}
KINDS = tuple(_LAYERS)


@oracle
def decoder(kind, positions=1024):
    """A model of one layer, which fails on a position past its table."""
    from onnx import numpy_helper, parser

    past, present, layer = _LAYERS[kind]
    text = f"""<ir_version: 10, opset_import: ["": 23, "com.microsoft": 1]>
    decoder (int64[batch, length] input_ids, int64[batch, total] attention_mask,
        int64[batch, length] position_ids, {past})
        => (float[batch, length, 53] logits, {present}) {{
        one = Constant<value_int = 1>() words = Gather(embedding, input_ids)
        x = Identity(words) {layer}
        places = Gather(table, position_ids) sum = Sum(x, a, places) logits = MatMul(sum, head)
    }}"""
    model = parser.parse_model(text.replace(".0.", "_0_"))
    for item in [*model.graph.input, *model.graph.output]:
        item.name = item.name.replace("_0_", ".0.")
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [name.replace("_0_", ".0.") for name in names]
    rng, width = np.random.default_rng(1), HEADS * SIZE
    shapes = {"embedding": (VOCABULARY, width), "head": (width, VOCABULARY), "bias": (3 * width,)}
    shapes |= dict.fromkeys(("wq", "wk", "wv"), (width, width)) | {"table": (positions, width)}
    for name, shape in shapes.items():
        weights = rng.standard_normal(shape, np.float32) / (4 if name[0] in "wh" else 1)
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    return model.SerializeToString()


@oracle
def greedy_by_onnxruntime(model, prompt, count, feeds=None, cache=None):
    """The tokens, and the last row of logits before each. `cache` gives sizes by their names."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model, options)
    inputs, outputs = session.get_inputs(), [output.name for output in session.get_outputs()]
    sizes = {"batch": 1, "batch_size": 1} | (cache or {})
    past = {
        it.name: np.zeros([n if isinstance(n, int) else sizes.get(n, 0) for n in it.shape], "f4")
        for it in inputs
        if it.name.startswith("past")
    }
    tokens, unread, rows = list(prompt), list(prompt), []
    for step in range(count):
        made = {
            "input_ids": np.int64([unread]),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": np.arange(len(tokens) - len(unread), len(tokens))[None],
            "use_cache_branch": np.array([step > 0]),
        }
        made = {it.name: made[it.name] for it in inputs if it.name in made}
        results = dict(zip(outputs, session.run(None, made | past | (feeds or {})), strict=True))
        for name in past:
            if step == 0 or ".encoder." not in name:
                present = name.replace("past_key_values", "present").replace("past", "present")
                past[name] = results[present]
        rows.append(results["logits"][0, -1])
        unread = [int(rows[-1].argmax())]
        tokens += unread
    return tokens[len(prompt) :], np.array(rows)

"""Small models that take as much time or memory as their input `n` says."""

import functools

from support.oracle import oracle

GRAPHS = {
    # Gives n.
    "count": """(int64 n) => (float y) {
        zero = Constant <value_float = 0.0> ()
        y = Loop (n, "", zero) <body = step (int64 i, bool go, float x) => (bool on, float next) {
            on = Identity (go)
            one = Constant <value_float = 1.0> ()
            next = Add (x, one)
        }>
    }""",
    # Gives n, from one product of n x n matrices.
    "product": """(int64 n) => (float y) {
        axes = Constant <value_ints = [0]> ()
        side = Unsqueeze (n, axes)
        shape = Concat <axis = 0> (side, side)
        ones = ConstantOfShape <value = float[1] {1}> (shape)
        product = MatMul (ones, ones)
        y = ReduceMax <keepdims = 0> (product)
    }""",
    # Gives n, from a Fourier transform of n ones.
    "spectrum": """(int64 n) => (float y) {
        one = Constant <value_ints = [1]> ()
        axes = Constant <value_ints = [0]> ()
        length = Unsqueeze (n, axes)
        shape = Concat <axis = 0> (one, length, one)
        ones = ConstantOfShape <value = float[1] {1}> (shape)
        spectrum = DFT (ones)
        top = ReduceMax <keepdims = 0> (spectrum)
        y = Round (top)
    }""",
    # Gives n, from one tensor of n elements.
    "range": """(int64 n) => (int64 y) {
        zero = Constant <value_int = 0> ()
        minus = Constant <value_int = -1> ()
        all = Range (n, zero, minus)
        y = ReduceMax <keepdims = 0> (all)
    }""",
    # Gives n, from a sequence of n tiny tensors.
    "crumbs": """(int64 n) => (int64 y) {
        none = SequenceEmpty <dtype = 7> ()
        all = Loop (n, "", none) <body = step (int64 i, bool go, seq(int64) some)
                => (bool on, seq(int64) more) {
            on = Identity (go)
            crumb = Add (i, i)
            more = SequenceInsert (some, crumb)
        }>
        y = SequenceLength (all)
    }""",
    # Gives n, from counting to n while it holds 12 MB.
    "hoard": """(int64 n) => (int64 y) {
        one = Constant <value_int = 1> ()
        size = Constant <value_int = 1500000> ()
        end = Add (n, size)
        hoard = Range (n, end, one)
        count = Loop (n, "", one) <body = step (int64 i, bool go, int64 x) => (bool on, int64 z) {
            on = Identity (go)
            z = Add (x, one)
        }>
        place = Sub (count, count)
        y = Gather (hoard, place)
    }""",
    # Gives n references to one megabyte.
    "echoes": """(int64 n) => (seq(int64[?]) y) {
        zero = Constant <value_int = 0> ()
        one = Constant <value_int = 1> ()
        size = Constant <value_int = 131072> ()
        megabyte = Range (zero, size, one)
        none = SequenceEmpty <dtype = 7> ()
        y = Loop (n, "", none) <body = step (int64 i, bool go, seq(int64[?]) some)
                => (bool on, seq(int64[?]) more) {
            on = Identity (go)
            more = SequenceInsert (some, megabyte)
        }>
    }""",
}


@functools.cache
@oracle
def unruly(name):
    import onnx.parser

    header = '<ir_version: 9, opset_import: ["" : 18]> unruly '
    return onnx.parser.parse_model(header + GRAPHS[name]).SerializeToString()

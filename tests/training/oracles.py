"""What onnx and onnxruntime say of a model's bytes."""

from support.oracle import oracle


@oracle
def in_onnxruntime(model, *feeds):
    """Checks the model, then gives its outputs for each dict of inputs."""
    import onnx
    import onnxruntime

    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(model, options)
    return [session.run(None, inputs) for inputs in feeds]


@oracle
def described(model):
    import onnx

    graph = onnx.load_from_string(model).graph

    def shapes(infos):
        return {
            i.name: [d.dim_param or d.dim_value or None for d in i.type.tensor_type.shape.dim]
            for i in infos
        }

    return {
        "ops": [node.op_type for node in graph.node],
        "inputs": shapes(graph.input),
        "outputs": shapes(graph.output),
        "weights": {
            tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer
        },
    }


@oracle
def parsed(text, weights, opset=18):
    """A model from ONNX's text form of a graph, with arrays by name as its initializers."""
    import onnx

    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> {text}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(x, name) for name, x in weights.items()
    )
    return model.SerializeToString()


@oracle
def tried_in_onnxruntime(model, *feeds):
    """For each dict of inputs: the outputs, or the message with which the run failed."""
    import onnx
    import onnxruntime

    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(model, options)

    def tried(inputs):
        try:
            return session.run(None, inputs)
        except Exception as error:  # onnxruntime's errors have no base of their own.
            return str(error)

    return [tried(inputs) for inputs in feeds]

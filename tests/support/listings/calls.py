"""TensorArray and MindSpore Lite: each name, tenvoy's code, and what must then hold.

`got` is the code's value, if it is an expression.
"""

from typing import NamedTuple


class Call(NamedTuple):
    name: str
    tenvoy: str
    holds: str


# `array` has 4 slots, of which the first two hold `rows`.
TENSOR_ARRAY = [
    Call(
        "constructor, name, dtype, maxSize",
        'tv.TensorArray(dtype, 4, name="a")',
        '(got.name, got.dtype, got.max_size) == ("a", dtype, 4)',
    ),
    Call(
        "elementShape",
        "tv.TensorArray(dtype, element_shape=[-1, 3])",
        "got.gather().shape == (0, 0, 3)",
    ),
    Call(
        "identicalElementShapes",
        "tv.TensorArray(dtype, 2, identical_element_shapes=False)",
        "got.split([0, 2], rows) or same(got.concat(), rows)",
    ),
    Call(
        "dynamicSize",
        "tv.TensorArray(dtype, dynamic_size=True)",
        "got.write(9, rows) or got.size() == 10",
    ),
    Call(
        "clearAfterRead",
        "tv.TensorArray(dtype, 1, clear_after_read=True)",
        "got.write(0, rows) or same(got.read(0), rows) and fails(got.gather)",
    ),
    Call("id, idTensor", "array.id", "got != tv.TensorArray(dtype).id"),
    Call("closed", "array.closed", "got is False"),
    Call("clearAndClose", "array.clear_and_close()", "array.closed and fails(array.gather)"),
    Call("size", "array.size()", "got == 2"),
    Call("read", "array.read(1)", "same(got, rows[1])"),
    Call("readMany", "array.read_many([1, 0])", "same(np.stack(got), rows[::-1])"),
    Call("write", "array.write(3, rows[0])", "same(array.read(3), rows[0])"),
    Call("writeMany", "array.write_many([3, 2], rows)", "same(array.gather([3, 2]), rows)"),
    Call("gather", "array.gather([1, 1, 0])", "same(got, rows[[1, 1, 0]])"),
    Call("concat", "array.concat()", "same(got, rows.ravel())"),
    Call("scatter", "array.scatter([3, 2], rows)", "same(array.gather([2, 3]), rows[::-1])"),
    Call("split", "empty.split([1, 1], rows)", "same(empty.read(1), rows[1:])"),
]

PREDICTS = 'same(got.predict([x])["y"], x @ w)'
TRAINS = "same(got.run_step([x], y), ((x @ w - y) ** 2).mean())"
STEPPED = 'same(m.get_weights()["w"], w - {} * grad)'

# The model at `path` is y = x @ w. `m` trains it by SGD at a rate of 0.1; `grad` is its gradient.
MINDSPORE = [
    Call("loadModelFromFile", "tv.load(path)", PREDICTS),
    Call("loadModelFromBuffer", "tv.load(data)", PREDICTS),
    Call("loadModelFromFd", "tv.load(descriptor)", PREDICTS),
    Call("(as a promise)", "tv.load_async(path)", PREDICTS),
    Call("loadTrainModelFromFile", 'tv.load_train(path, loss="mse")', TRAINS),
    Call("loadTrainModelFromBuffer", 'tv.load_train(data, loss="mse")', TRAINS),
    Call("loadTrainModelFromFd", 'tv.load_train_async(descriptor, loss="mse")', TRAINS),
    Call("Model.getInputs", "model.get_inputs()", '[tensor.name for tensor in got] == ["x"]'),
    Call("Model.predict", 'model.predict({"x": x})', 'same(got["y"], x @ w)'),
    Call("(as a promise)", "model.predict_async([x])", 'same(got["y"], x @ w)'),
    Call("Model.resize", 'model.resize({"x": (5, 8)})', "tuple(model.outputs[0].shape) == (5, 4)"),
    Call("Model.runStep", "m.run_step([x], y)", STEPPED.format(0.1)),
    Call(
        "Model.learningRate",
        "m.learning_rate = 0.5",
        f"m.run_step([x], y) and {STEPPED.format(0.5)}",
    ),
    Call("Model.trainMode", "m.train_mode = False", f"m.run_step([x], y) and {STEPPED.format(0)}"),
    Call("Model.getWeights", "m.get_weights()", 'same(got["w"], w)'),
    Call(
        "Model.updateWeights",
        'm.update_weights({"w": 2 * w})',
        'same(m.predict([x])["y"], 2 * x @ w)',
    ),
    Call(
        "Model.setupVirtualBatch",
        "m.setup_virtual_batch(2, learning_rate=0.2)",
        f"m.run_step([x], y) and m.run_step([x], y) and {STEPPED.format(0.4)}",
    ),
    Call("Model.exportModel, NO_QUANT", 'm.export_model(out, outputs=["y"])', "exported(1e-5)"),
    Call(
        "WEIGHT_QUANT",
        'm.export_model(out, quantization="weight")',
        "exported(0.05) and not exported(1e-5)",
    ),
    Call(
        "FULL_QUANT",
        'm.export_model(out, quantization="full", calibration=[[x]])',
        "exported(0.1) and not exported(1e-5)",
    ),
    Call(
        "Model.exportWeightsCollaborateWithMicro",
        "m.export_weights(out, float16=True)",
        "out.read_bytes() == w.astype(np.float16).tobytes()",
    ),
    Call(
        "TrainCfg.lossName",
        'tv.load_train(path, loss_names=["penalty"])',
        "same(got.run_step([x]), (x @ w).mean())",
    ),
    Call(
        "TrainCfg.optimizationLevel, O0, O2, O3, AUTO",
        'tv.load_train(path, loss="mse", optimization_level="O2")',
        'same(got.gradients([x], y)["w"], grad, 0.01)',
    ),
    Call("Context.target", 'tv.load(path, device=["nnrt", "cpu"])', PREDICTS),
    Call("CpuDevice.threadNum", "tv.load(path, threads=1)", PREDICTS),
    Call("CpuDevice.precisionMode", 'tv.load(path, precision="enforce_fp32")', PREDICTS),
    Call(
        "getAllNNRTDeviceDescriptions, deviceID, deviceType, deviceName",
        "tv.devices()",
        '(1, "cpu", "wasm") in [(d.id, d.type, d.name) for d in got]',
    ),
    Call("NNRTDevice.deviceID", "tv.load(path, device=1)", f'got.device == "wasm" and {PREDICTS}'),
    Call(
        "MSTensor.name, shape, dtype",
        "tensor.name, tensor.shape, tensor.dtype",
        'got == ("t", (1, 2, 2, 3), tv.int16)',
    ),
    Call(
        "MSTensor.elementNum, dataSize", "tensor.element_count, tensor.byte_size", "got == (12, 24)"
    ),
    Call("MSTensor.getData", "tensor.get_data()", "got == pixels.tobytes()"),
    Call("MSTensor.setData", "tensor.set_data(bytes(24))", "not np.asarray(tensor.tensor()).any()"),
    Call(
        "MSTensor.format, Format",
        'tensor.to_format("NCHW")',
        "got.get_data() == pixels.transpose(0, 3, 1, 2).tobytes()",
    ),
    Call(
        "DataType",
        "tv.int8, tv.uint64, tv.float16",
        '[tv.TensorData("t", [1], dtype).byte_size for dtype in got] == [1, 8, 2]',
    ),
]

# Only the native device on Linux honours these; elsewhere they are refused.
MINDSPORE_NATIVE = [
    Call("CpuDevice.threadAffinityMode", 'tv.load(path, affinity="big_first")', PREDICTS),
    Call("CpuDevice.threadAffinityCoreList", "tv.load(path, cores=cores)", PREDICTS),
    Call("NNRTDevice.performanceMode", 'tv.load(path, performance="low")', PREDICTS),
    Call("NNRTDevice.priority", 'tv.load(path, priority="low")', PREDICTS),
    Call("NNRTDevice.extensions", 'tv.load(path, extensions={"spin_microseconds": 0})', PREDICTS),
]

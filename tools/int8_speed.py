"""Times the int8 network from Python beside LiteRT with XNNPACK and onnxruntime, on one thread.

    pip install ai-edge-litert onnx onnxruntime
    python -m tools.int8_speed [MODEL]

All get the same weights and inputs, and give their outputs as an array.
"""

from __future__ import annotations

import sys
import time
import timeit
from collections.abc import Callable

import flatbuffers
import numpy as np
import onnxruntime
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from pydoa._native import lib
from pydoa.network import SHIPPED, Model, Network, scenes
from pydoa.network.model import Layer
from pydoa.reference import network as reference

OUTPUT_STEP = 0.25  # LiteRT's last layer is int8 too; this covers 32 degrees either way
Runner = tuple[Callable[[], NDArray], NDArray | float]  # a call, and the scale of what it gives


def scaled_layers(model: Model) -> list[tuple[Layer, NDArray[np.float32]]]:
    scales = [layer.multiplier / 2**32 for layer in model.network.layers[:-1]] + [
        model.network.scales
    ]
    return [
        (a, np.maximum(b, 1e-9).astype("f"))
        for a, b in zip(model.network.layers, scales, strict=True)
    ]


def litert(model: Model, inputs: NDArray[np.int8]) -> Runner:
    graph = schema.SubGraphT(tensors=[], operators=[])
    buffers = [schema.BufferT()]

    def tensor(shape: tuple[int, ...], scale: list[float], data: NDArray | None = None) -> int:
        if data is not None:
            buffers.append(schema.BufferT(data=np.frombuffer(data.tobytes(), np.uint8)))
        is_bias = data is not None and data.ndim == 1
        graph.tensors.append(
            schema.TensorT(
                shape=list(shape),
                type=schema.TensorType.INT32 if is_bias else schema.TensorType.INT8,
                buffer=0 if data is None else len(buffers) - 1,
                quantization=schema.QuantizationParametersT(
                    scale=scale, zeroPoint=[0] * len(scale)
                ),
            )
        )
        return len(graph.tensors) - 1

    graph.inputs = graph.outputs = [tensor(inputs.shape, [1.0])]
    for layer, scale in scaled_layers(model):
        last = layer is model.network.layers[-1]
        given = [tensor(x.shape, list(scale), x) for x in (layer.weights, layer.bias)]
        operator = schema.OperatorT(
            inputs=graph.outputs + given,
            outputs=[tensor((len(inputs), len(scale)), [OUTPUT_STEP if last else 1.0])],
            builtinOptionsType=schema.BuiltinOptions.FullyConnectedOptions,
            builtinOptions=schema.FullyConnectedOptionsT(fusedActivationFunction=int(not last)),
        )
        graph.operators.append(operator)
        graph.outputs = operator.outputs
    code = schema.BuiltinOperator.FULLY_CONNECTED
    codes = [schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code, version=4)]
    file = schema.ModelT(version=3, operatorCodes=codes, subgraphs=[graph], buffers=buffers)
    builder = flatbuffers.Builder()
    builder.Finish(file.Pack(builder), b"TFL3")
    interpreter = Interpreter(model_content=bytes(builder.Output()), num_threads=1)
    interpreter.allocate_tensors()
    if interpreter._get_ops_details()[-1]["op_name"] != "DELEGATE":
        sys.exit("LiteRT did not give the network to XNNPACK")
    first, final = graph.inputs[0], graph.outputs[0]

    def call() -> NDArray:
        interpreter.set_tensor(first, inputs)
        interpreter.invoke()
        return interpreter.get_tensor(final)

    return call, OUTPUT_STEP


def onnx_runtime(model: Model, inputs: NDArray[np.int8]) -> Runner:
    """Its fast path has unsigned activations, so 0 to 127 becomes 0 to 255 in half steps."""
    constants = {"half": np.float32(0.5), "zero": np.uint8(0)}
    nodes = []
    for i, (layer, scale) in enumerate(scaled_layers(model)):
        constants |= {f"w{i}": layer.weights.T, f"s{i}": scale, f"b{i}": 2 * layer.bias}
        constants[f"z{i}"] = np.zeros(len(scale), np.int8)
        names = [f"x{i}", "half", "zero", f"w{i}", f"s{i}", f"z{i}", f"b{i}"]
        names += [] if layer is model.network.layers[-1] else ["half", "zero"]
        nodes.append(helper.make_node("QGemm", names, [f"x{i + 1}"], domain="com.microsoft"))
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info("x0", TensorProto.UINT8, inputs.shape)],
        [helper.make_tensor_value_info(f"x{len(nodes)}", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    sets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    file = helper.make_model(graph, opset_imports=sets, ir_version=9).SerializeToString()
    session = onnxruntime.InferenceSession(file, options)
    feed = {"x0": 2 * inputs.astype(np.uint8)}
    return lambda: session.run(None, feed)[0], 1.0


def ours(model: Model, inputs: NDArray[np.int8], backend: int) -> Runner:
    network = Network(model, backend)
    return lambda: network.forward(inputs), model.network.scales


def main() -> None:
    model = Model.load(sys.argv[1] if len(sys.argv) > 1 else SHIPPED)
    design = model.design
    counts = np.full(1000, design.sources)
    drawn = scenes.draw(np.random.default_rng(0), design.positions, design.field, counts, 40)
    inputs = reference.quantise(reference.features(design, drawn.snapshots))
    makers = {"LiteRT with XNNPACK": litert, "onnxruntime": onnx_runtime}
    for name in ("AVX512", "AVX2", "NEON", "PORTABLE"):
        if lib.doa_backend_available(backend := getattr(lib, f"DOA_BACKEND_{name}")):
            makers[f"pydoa, {name}"] = lambda m, x, backend=backend: ours(m, x, backend)

    sizes = (1, len(inputs))
    runners = {(name, n): make(model, inputs[:n]) for name, make in makers.items() for n in sizes}
    best = dict.fromkeys(runners, np.inf)
    for _ in range(30):  # in turns, so that a busy moment hits all alike
        for (name, n), (call, _) in runners.items():
            calls = max(5, 500 // n)
            seconds = timeit.timeit(call, timer=time.process_time, number=calls)
            best[name, n] = min(best[name, n], 1e6 * seconds / calls / n)

    print("| runtime | one input | each of 1,000 | error at 40 dB |\n| --- | --- | --- | --- |")
    for name in makers:
        call, scale = runners[name, len(inputs)]
        angles = (call() * scale)[:, design.first_angle(design.sources) : design.outputs]
        times = " | ".join(f"{best[name, n]:.2f} µs" for n in sizes)
        print(f"| {name} | {times} | {scenes.nearest_error(drawn.angles, angles):.3f}° |")


if __name__ == "__main__":
    main()

"""Writes small TFLite files op by op, in forms that the converter seldom or no longer picks."""

from collections.abc import Callable, Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

FLOAT = ("float32",)
EIGHT_BITS = ("int8", "uint8")
INTEGER = (*EIGHT_BITS, "int16")
ALL = (*FLOAT, *INTEGER)
SIGNED = ("float32", "int8", "int16")
ABSENT = -1

Shape = Sequence[int]
Family = Callable[["Net"], int | list[int]]
FAMILIES: dict[str, tuple[Family, tuple[str, ...]]] = {}


def family(*precisions: str, name: str = "") -> Callable[[Family], Family]:
    """Registers a function that draws a network and returns its outputs."""

    def register(draw: Family) -> Family:
        FAMILIES[name or draw.__name__] = (draw, precisions)
        return draw

    return register


class Net:
    """`precision` is the dtype of the activations, or `dynamic` for floats with int8 weights, or `int4`."""

    def __init__(self, seed: int, precision: str) -> None:
        self.random = np.random.default_rng(seed)
        self.precision = precision
        self.dtype = {"dynamic": "float32", "int4": "int8"}.get(precision, precision)
        self.model = schema.ModelT()
        self.model.version, self.model.buffers = 3, [schema.BufferT()]
        self.model.operatorCodes, self.model.subgraphs = [], []
        self.feeds: dict[str, np.ndarray] = {}
        self.ops: set[str] = set()
        self.steps = 0  # By how much a quantized result may differ from LiteRT's.
        self.tolerance = 2e-5
        self.calls = 1
        self.kernels = "BUILTIN_REF"  # Those of LiteRT that answer.
        self.answers: dict[int, np.ndarray] = {}  # By tensor, for ops that LiteRT lacks.
        self.graph = self.begin_subgraph()

    def begin_subgraph(self) -> Any:
        graph = schema.SubGraphT()
        graph.tensors, graph.operators, graph.inputs, graph.outputs = [], [], [], []
        self.model.subgraphs.append(graph)
        return graph

    def subgraph(self, arguments: Sequence[tuple[Shape, str]], body: Callable[..., list[int]]) -> int:
        outer, number = self.graph, len(self.model.subgraphs)
        self.graph = self.begin_subgraph()
        self.graph.inputs = [self.tensor(dtype, shape) for shape, dtype in arguments]
        self.graph.outputs = body(*self.graph.inputs)
        self.graph = outer
        return number

    def between(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high + 1))

    def pick(self, *choices: Any) -> Any:
        return choices[self.between(0, len(choices) - 1)]

    def tensor(self, dtype: str, shape: Shape = (), scale: Any = None, zero_point: Any = 0, axis: int = 0) -> int:
        tensor = schema.TensorT()
        tensor.name, tensor.shape = f"t{len(self.graph.tensors)}", list(shape)
        tensor.type = getattr(schema.TensorType, dtype.upper())
        if scale is not None:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = np.atleast_1d(scale).astype(np.float32)
            tensor.quantization.zeroPoint = np.full(np.size(scale), zero_point, np.int64)
            tensor.quantization.quantizedDimension = axis
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def store(self, tensor: int, data: bytes) -> int:
        self.graph.tensors[tensor].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(data, np.uint8)
        return tensor

    def constant(self, value: Any, dtype: str = "int32", **quantization: Any) -> int:
        array = np.asarray(value, dtype)
        return self.store(self.tensor(dtype, array.shape, **quantization), array.tobytes())

    def strings(self, texts: Sequence[str]) -> int:
        ends = np.cumsum([4 * (len(texts) + 2), *map(len, texts)])
        header = np.array([len(texts), *ends], np.int32).tobytes()
        return self.store(self.tensor("string", [len(texts)]), header + "".join(texts).encode())

    def given(self, value: Any, dtype: str, **quantization: Any) -> int:
        array = np.asarray(value, dtype)
        tensor = self.tensor(dtype, array.shape, **quantization)
        self.graph.inputs.append(tensor)
        self.feeds[self.graph.tensors[tensor].name] = array
        return tensor

    def quantization(self, low: float, high: float) -> dict[str, Any]:
        """For about that range of real values."""
        if self.dtype == "float32":
            return {}
        if self.dtype == "int16":
            return {"scale": max(-low, high) * self.random.uniform(0.8, 1.2) / 32767}
        low, high = min(low, 0) * self.random.uniform(0.7, 1.3), high * self.random.uniform(0.7, 1.3)
        scale = (high - low) / 255
        return {"scale": scale, "zero_point": np.iinfo(self.dtype).min + round(-low / scale)}

    def quantization_of(self, tensor: int) -> dict[str, Any]:
        found = self.graph.tensors[tensor].quantization
        return {"scale": found.scale, "zero_point": found.zeroPoint[0]} if found else {}

    def values(self, shape: Shape, low: float, high: float, scale: Any = None, zero_point: int = 0) -> np.ndarray:
        real = self.random.uniform(low, high, shape)
        if scale is None:
            return real
        limits = np.iinfo(self.dtype)
        return np.clip(np.round(real / scale) + zero_point, limits.min, limits.max)

    def input(self, shape: Shape, low: float = -2, high: float = 2, like: int | None = None) -> int:
        quantization = self.quantization(low, high) if like is None else self.quantization_of(like)
        return self.given(self.values(shape, low, high, **quantization), self.dtype, **quantization)

    def fixed(self, shape: Shape, low: float = -2, high: float = 2, like: int | None = None) -> int:
        quantization = self.quantization(low, high) if like is None else self.quantization_of(like)
        return self.constant(self.values(shape, low, high, **quantization), self.dtype, **quantization)

    def weights(self, shape: Shape, depth: int, axis: int | None = None) -> int:
        """Sums of `depth` products stay near the inputs' size. With an `axis`, each channel has its own scale."""
        bound = depth**-0.5
        if self.precision == "float32":
            return self.constant(self.random.uniform(-bound, bound, shape), "float32")
        if self.precision == "uint8":
            return self.fixed(shape, -bound, bound)
        most = 7 if self.precision == "int4" else 127
        scale = bound / most * self.random.uniform(0.5, 1.5, 1 if axis is None else shape[axis])
        values = self.random.integers(-most, most + 1, shape).astype(np.int8)
        if self.precision != "int4":
            return self.constant(values, "int8", scale=scale, axis=axis or 0)
        nibbles = np.append(values.ravel(), np.int8(0)).view(np.uint8) & 15
        packed = nibbles[:-1:2] | nibbles[1::2] << 4
        return self.store(self.tensor("int4", shape, scale, axis=axis or 0), packed.tobytes())

    def bias(self, count: int, x: int, weights: int) -> int:
        real = self.random.uniform(-0.5, 0.5, count)
        if self.dtype == "float32":
            return self.constant(real, "float32")
        scale = self.quantization_of(x)["scale"] * self.quantization_of(weights)["scale"]
        return self.constant(np.round(real / scale), "int64" if self.dtype == "int16" else "int32", scale=scale)

    def result(self, low: float = -2, high: float = 2) -> int:
        return self.tensor(self.dtype, **self.quantization(low, high))

    def like(self, tensor: int) -> int:
        return self.tensor(self.dtype, **self.quantization_of(tensor))

    def unit(self, is_signed: bool) -> int:
        """A result whose quantization the format prescribes: from -1 or 0 to 1."""
        if self.dtype in ("float32", "int16"):
            return self.tensor(self.dtype, scale=2.0**-15 if self.dtype == "int16" else None)
        zero_point = np.iinfo(self.dtype).min + 128 * is_signed
        return self.tensor(self.dtype, scale=(1 + is_signed) / 256, zero_point=zero_point)

    def state(self, shape: Shape, dtype: str = "float32", **quantization: Any) -> int:
        tensor = self.tensor(dtype, shape, **quantization)
        self.graph.tensors[tensor].isVariable = True
        self.calls = 3
        return tensor

    def op(self, name: str, /, inputs: Sequence[int], outputs: Any, table: str = "", **options: Any) -> Any:
        """Returns `outputs`, a tensor or a list. `table` names the options without their ending."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = options.pop("version", 1)
        if code.builtinCode == schema.BuiltinOperator.CUSTOM:
            code.customCode, operator.customOptions = name, np.frombuffer(options["custom"], np.uint8)
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs, operator.outputs = list(inputs), outputs if isinstance(outputs, list) else [outputs]
        operator.intermediates = options.pop("intermediates", None)
        if table:
            filled = getattr(schema, f"{table}OptionsT")()
            assert all(hasattr(filled, field) for field in options), options
            vars(filled).update(options)
            if hasattr(schema.BuiltinOptions, f"{table}Options"):
                operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{table}Options")
                operator.builtinOptions = filled
            else:
                operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, f"{table}Options")
                operator.builtinOptions2 = filled
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        self.ops.add(name)
        return outputs

    def roughly(self, result: int) -> int:
        """For a result that may be one step from LiteRT's. `steps` covers only 8 bits."""
        self.steps = 1
        if self.dtype != "int16":
            return result
        self.tolerance = 1.1 * float(self.quantization_of(result)["scale"][0])
        return self.op("DEQUANTIZE", [result], self.tensor("float32"))

    def activation(self) -> int:
        """None, RELU, RELU_N1_TO_1 or RELU6."""
        return self.between(0, 3)

    def file(self, outputs: int | list[int]) -> bytes:
        self.graph.outputs = outputs if isinstance(outputs, list) else [outputs]
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

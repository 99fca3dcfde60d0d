"""ResNet-50, MobileNetV2 and a transformer, each built as a scoped JSON graph and as PyTorch calls on the same weights.

The graph is channels last, in plain ops. PyTorch gets its own fused attention, layer norm and GELU.
"""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

Step = Callable[..., torch.Tensor]


@dataclass
class Setting:
    folder: Path
    device: str
    floats: torch.dtype  # PyTorch's.
    is_small: bool

    def image(self) -> tuple[int, int, int]:
        return (32, 32, 3) if self.is_small else (224, 224, 3)


class Network:
    """Each layer method takes and returns ids of tensors."""

    def __init__(self, setting: Setting, shape: tuple[int, ...], dtype: str) -> None:
        self.folder, self.device, self.floats = setting.folder, setting.device, setting.floats
        self.shape, self.dtype = shape, dtype
        self.random = np.random.default_rng(0)
        self.nodes: list[dict] = [{"id": "x", "op": "placeholder", "dtype": dtype, "shape": [None, *shape]}]
        self.steps: list[tuple[str, Step, tuple[str, ...]]] = []
        self.widths = {"x": shape[-1]}
        self.last_use: dict[str, str] = {}

    def save(self) -> Path:
        graph = {"tensorctl_graph": 1, "nodes": self.nodes, "outputs": {"y": self.steps[-1][0]}}
        (self.folder / "graph.json").write_text(json.dumps(graph))
        return self.folder / "graph.json"

    def example(self, batch: int) -> np.ndarray:
        shape = (batch, *self.shape)
        if self.dtype == "int32":
            return self.random.integers(0, VOCABULARY, shape, np.int32)
        return self.random.standard_normal(shape, np.float32)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        values = {"x": x.permute(0, 3, 1, 2).to(self.floats) if x.ndim == 4 else x}
        for name, step, inputs in self.steps:
            values[name] = step(*[values.pop(i) if self.last_use[i] == name else values[i] for i in inputs])
        return values[self.steps[-1][0]]

    def op(self, op: str, *inputs: object, **attrs: object) -> str:
        self.nodes.append({"id": f"n{len(self.nodes)}", "op": op, "inputs": inputs, "attrs": attrs})
        return self.nodes[-1]["id"]

    def weights(self, *shape: int, spread: float = 0.1, mean: float = 0) -> tuple[str, torch.Tensor]:
        name, values = f"n{len(self.nodes)}", mean + spread * self.random.standard_normal(shape, np.float32)
        np.save(self.folder / f"{name}.npy", values)
        self.nodes.append({"id": name, "op": "constant", "value": {"npy": f"{name}.npy"}})
        return name, torch.from_numpy(values).to(self.device, self.floats)

    def layer(self, name: str, step: Step, *inputs: str, width: int = 0) -> str:
        """Makes `step` PyTorch's way to the tensor `name`."""
        self.steps.append((name, step, inputs))
        self.widths[name] = width or self.widths[inputs[0]]
        self.last_use.update(dict.fromkeys(inputs, name))
        return name

    def padded(self, x: str, pad: int) -> str:
        return self.op("Pad", x, [[0, 0], [pad, pad], [pad, pad], [0, 0]]) if pad else x

    def convolution(self, x: str, width: int | None, size: int, stride: int = 1, gain: float = 1) -> str:
        """With its batch norm. Without a width it is depthwise."""
        depth = self.widths[x]
        spread = math.sqrt(2 / (size * size * (depth if width else 1)))
        name, taps = self.weights(size, size, depth, width or 1, spread=spread)
        op = "Conv2D" if width else "DepthwiseConv2dNative"
        sums = self.op(op, self.padded(x, size // 2), name, strides=[1, stride, stride, 1], padding="VALID")
        taps = taps.permute((3, 2, 0, 1) if width else (2, 3, 0, 1)).contiguous(memory_format=torch.channels_last)
        names, (scale, offset, mean, variance) = zip(
            *[self.weights(width or depth, spread=0.05, mean=m) for m in (gain, 0, 0, 1)], strict=True
        )

        def step(x: torch.Tensor) -> torch.Tensor:
            sums = functional.conv2d(x, taps, None, stride, size // 2, groups=1 if width else depth)
            return functional.batch_norm(sums, mean, variance, scale, offset, eps=1e-3)

        normed = self.op("FusedBatchNormV3", sums, *names, is_training=False, epsilon=1e-3)
        return self.layer(normed, step, x, width=width or depth)

    def relu(self, x: str) -> str:
        return self.layer(self.op("Relu", x), torch.relu_, x)

    def relu6(self, x: str) -> str:
        return self.layer(self.op("Relu6", x), lambda x: functional.relu6(x, inplace=True), x)

    def add(self, x: str, y: str) -> str:
        return self.layer(self.op("AddV2", x, y), torch.add, x, y)

    def max_pool(self, x: str) -> str:
        """Follows a ReLU, so padding with zeros changes nothing."""
        pooled = self.op("MaxPool", self.padded(x, 1), ksize=[1, 3, 3, 1], strides=[1, 2, 2, 1], padding="VALID")
        return self.layer(pooled, lambda x: functional.max_pool2d(x, 3, 2, 1), x)

    def mean_pool(self, x: str) -> str:
        return self.layer(self.op("Mean", x, [1, 2]), lambda x: x.mean((2, 3)), x)

    def dense(self, x: str, width: int) -> str:
        matrix_name, matrix = self.weights(self.widths[x], width, spread=self.widths[x] ** -0.5)
        bias_name, bias = self.weights(width)
        matrix = matrix.T.contiguous()
        sums = self.op("BiasAdd", self.op("MatMul", x, matrix_name), bias_name)
        return self.layer(sums, lambda x: functional.linear(x, matrix, bias), x, width=width)

    def embedding(self, x: str, width: int) -> str:
        """A row for each token of each sequence."""
        name, table = self.weights(VOCABULARY, width, spread=1)
        rows = self.op("GatherV2", name, self.op("Reshape", x, [-1]), 0)
        return self.layer(rows, lambda x: functional.embedding(x.flatten(), table), x, width=width)

    def layer_norm(self, x: str) -> str:
        (scale_name, scale), (offset_name, offset) = (self.weights(self.widths[x], mean=m) for m in (1, 0))
        mean = self.op("Mean", x, [-1], keep_dims=True)
        variance = self.op("Mean", self.op("SquaredDifference", x, mean), [-1], keep_dims=True)
        factor = self.op("Mul", self.op("Rsqrt", self.op("AddV2", variance, 1e-3)), scale_name)
        normed = self.op("AddV2", self.op("Mul", x, factor), self.op("Sub", offset_name, self.op("Mul", mean, factor)))
        return self.layer(normed, lambda x: functional.layer_norm(x, scale.shape, scale, offset, 1e-3), x)

    def gelu(self, x: str) -> str:
        cubic = self.op("AddV2", x, self.op("Mul", 0.044715, self.op("Pow", x, 3.0)))
        curve = self.op("Tanh", self.op("Mul", math.sqrt(2 / math.pi), cubic))
        result = self.op("Mul", self.op("Mul", 0.5, x), self.op("AddV2", 1.0, curve))
        return self.layer(result, lambda x: functional.gelu(x, approximate="tanh"), x)

    def attention(self, x: str, heads: int) -> str:
        width = self.widths[x]
        split = [-1, self.shape[0], heads, width // heads]
        parts = [self.dense(x, width) for _ in range(3)]
        query, key, value = (self.op("Reshape", part, split) for part in parts)
        scores = self.op("Einsum", key, self.op("Mul", query, split[3] ** -0.5), equation="aecd,abcd->acbe")
        mixed = self.op("Einsum", self.op("Softmax", scores), value, equation="acbe,aecd->abcd")

        def step(*parts: torch.Tensor) -> torch.Tensor:
            by_head = [part.view(split).transpose(1, 2) for part in parts]
            return functional.scaled_dot_product_attention(*by_head).transpose(1, 2).reshape(-1, width)

        return self.dense(self.layer(self.op("Reshape", mixed, [-1, width]), step, *parts), width)


VOCABULARY = 8192


def resnet50(setting: Setting) -> Network:
    net = Network(setting, setting.image(), "float32")
    x = net.max_pool(net.relu(net.convolution("x", 64, 7, 2)))
    for width, blocks in (64, 3), (128, 4), (256, 6), (512, 3):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = net.relu(net.convolution(net.relu(net.convolution(x, width, 1, stride)), width, 3))
            y = net.convolution(y, 4 * width, 1, gain=0.3)
            x = net.relu(net.add(y, x if block else net.convolution(x, 4 * width, 1, stride)))
    net.dense(net.mean_pool(x), 1000)
    return net


def mobilenet_v2(setting: Setting) -> Network:
    net = Network(setting, setting.image(), "float32")
    x = net.relu6(net.convolution("x", 32, 3, 2))
    for width, blocks, stride in (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1):
        for block in range(blocks):
            y = x if width == 16 else net.relu6(net.convolution(x, 6 * net.widths[x], 1))
            y = net.convolution(net.relu6(net.convolution(y, None, 3, 1 if block else stride)), width, 1, gain=0.5)
            x = net.add(x, y) if block else y
    net.dense(net.mean_pool(net.relu6(net.convolution(x, 1280, 1))), 1000)
    return net


def transformer(setting: Setting) -> Network:
    net = Network(setting, (8 if setting.is_small else 128,), "int32")
    x = net.layer_norm(net.embedding("x", 768))
    for _ in range(6):
        x = net.layer_norm(net.add(x, net.attention(x, 12)))
        x = net.layer_norm(net.add(x, net.dense(net.gelu(net.dense(x, 3072)), 768)))
    return net


NETWORKS = (resnet50, mobilenet_v2, transformer)

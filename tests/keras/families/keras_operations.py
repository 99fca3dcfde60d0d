"""The functions of keras.ops on Keras 3's tensors."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from keras import activations, applications, ops
from networks import L, Network, among, between, flags, graph, real

X, IMAGE, POSITIVE = real(4, 5, scale=2), between(0, 1, 4, 6, 3), between(0.1, 0.9, 4, 5)
RAMP = np.linspace(-1, 1, 5, dtype="float32")
TIES = among([-1.5, 0, 2], 4, 5, dtype="float32")
EXTREMES = among([-np.inf, -1, 0, 2, np.inf, np.nan], 4, 5, dtype="float32")
UNARY = """abs absolute negative square exp exp2 expm1 sin cos tan arctan sinh cosh tanh arcsinh sign floor ceil round
    trunc erf copy stop_gradient zeros_like ones_like ravel transpose tril triu flip
    sigmoid relu relu6 elu selu celu gelu silu softplus softsign leaky_relu log_sigmoid hard_sigmoid hard_silu hard_tanh
    hard_shrink soft_shrink tanh_shrink squareplus sparse_plus softmax log_softmax normalize sort argsort
    diff""".split()
ON_POSITIVE = "sqrt rsqrt reciprocal log log1p log2 log10 arcsin arccos arctanh".split()
BINARY = "add subtract multiply divide true_divide floor_divide mod maximum minimum arctan2 logaddexp".split()
ON_TIES = "equal not_equal less less_equal greater greater_equal divide_no_nan".split()
ON_EXTREMES = "isnan isinf isfinite".split()
REDUCTIONS = "sum mean max min amax amin prod std var median logsumexp norm argmax argmin".split()
OF_ONE = {
    "cast-int": lambda x: ops.cast(x, "int32"),
    "cast-bool": lambda x: ops.cast(x > 0, "float32"),
    "clip": lambda x: ops.clip(x, -1, 0.5),
    "power": lambda x: ops.power(x, 3),
    "round-decimals": lambda x: ops.round(x, 1),
    "keywords": lambda x: ops.subtract(x2=x, x1=ops.square(x)),
    "constant": lambda x: ops.multiply(x, ops.convert_to_tensor(RAMP)),
    "leaky-slope": lambda x: ops.leaky_relu(x, negative_slope=0.05),
    "elu-alpha": lambda x: ops.elu(x, 0.4),
    "gelu-exact": lambda x: ops.gelu(x, approximate=False),
    "glu": lambda x: ops.glu(x, axis=1),
    "threshold": lambda x: ops.threshold(x, 0.5, -1.0),
    "softmax-axis": lambda x: ops.softmax(x, axis=1),
    "log-softmax-axis": lambda x: ops.log_softmax(x, axis=1),
    "normalize-order": lambda x: ops.normalize(x, axis=1, order=1),
    "norm-1": lambda x: ops.norm(x, ord=1, axis=-1),
    "moments": lambda x: list(ops.moments(x, [1], keepdims=True)),
    "rms-normalization": lambda x: ops.rms_normalization(x, axis=-1, epsilon=0.1),
    "layer-normalization": lambda x: ops.layer_normalization(x, axis=-1, epsilon=0.1),
    "sum-all": lambda x: ops.sum(x),
    "sum-flags": lambda x: ops.sum(x > 0, axis=1),
    "mean-axes": lambda x: ops.mean(x, (1, 2)),
    "max-initial": lambda x: ops.max(x, axis=1, initial=2.0),
    "average": lambda x: ops.average(x, axis=1),
    "count-nonzero": lambda x: ops.count_nonzero(ops.relu(x), axis=1),
    "any-all": lambda x: [ops.any(x > 2, axis=1), ops.all(x > -2, axis=-1, keepdims=True)],
    "logical": lambda x: ops.logical_or(ops.logical_and(x > 0, x < 1), ops.logical_not(ops.logical_xor(x > -2, x > 3))),
    "top-k": lambda x: list(ops.top_k(x, 2)),
    "sort-axis": lambda x: ops.sort(x, axis=1),
    "cumsum": lambda x: ops.cumsum(x, axis=1),
    "cumprod": lambda x: ops.cumprod(x, axis=2),
    "where": lambda x: ops.where(x > 0, x, 0.1 * x),
    "where-scalars": lambda x: ops.where(x > 0, 1.0, -1.0),
    "full-like": lambda x: ops.full_like(x, 2.5),
    "reshape": lambda x: ops.reshape(x, (-1, 2, 10)),
    "transpose-axes": lambda x: ops.transpose(x, (0, 2, 1)),
    "swapaxes": lambda x: ops.swapaxes(x, 1, -1),
    "moveaxis": lambda x: ops.moveaxis(x, 0, -1),
    "expand-squeeze": lambda x: ops.squeeze(ops.expand_dims(ops.expand_dims(x, 1), axis=-1), axis=1),
    "concatenate": lambda x: ops.concatenate([x, -x], axis=1),
    "append": lambda x: ops.append(x, -x, axis=2),
    "stack": lambda x: ops.stack([x, -x], axis=-1),
    "hstack": lambda x: ops.hstack([x, -x]),
    "vstack": lambda x: ops.vstack([x, -x]),
    "unstack": lambda x: ops.unstack(x, axis=1),
    "split": lambda x: ops.split(x, 2, axis=1),
    "split-indices": lambda x: ops.split(x, [1, 3], axis=-1),
    "split-used": lambda x: L.Subtract()(ops.split(x, 2, 1)[::-1]),
    "tile": lambda x: ops.tile(x, (1, 2, 1)),
    "tile-short": lambda x: ops.tile(x, (2,)),
    "repeat": lambda x: ops.repeat(x, 2, axis=1),
    "flip-axis": lambda x: ops.flip(x, 1),
    "roll": lambda x: ops.roll(x, 2, axis=2),
    "broadcast-to": lambda x: ops.broadcast_to(x[:1, :1], (2, 4, 5)),
    "pad": lambda x: ops.pad(x, [[0, 0], [1, 2], [0, 1]], constant_values=3),
    "pad-reflect": lambda x: ops.pad(x, ((0, 0), (1, 2), (2, 1)), mode="reflect"),
    "pad-symmetric": lambda x: ops.pad(x, ((0, 0), (1, 2), (2, 1)), "symmetric"),
    "slice": lambda x: ops.slice(x, (0, 1, 2), (2, 2, 3)),
    "take": lambda x: ops.take(x, np.array([3, 0, -1]), axis=2),
    "take-along-axis": lambda x: ops.take_along_axis(x, ops.argsort(x, axis=1), axis=1),
    "one-hot": lambda x: ops.one_hot(ops.argmax(x, 2), 5),
    "tril-offset": lambda x: ops.tril(x, k=-1),
    "diagonal": lambda x: ops.diagonal(x, axis1=1, axis2=2),
    "matmul": lambda x: ops.matmul(x, ops.swapaxes(x, 1, 2)),
    "matmul-constant": lambda x: ops.matmul(x, np.outer(RAMP, RAMP[:2])),
    "dot": lambda x: ops.dot(x, RAMP),
    "einsum": lambda x: ops.einsum("bij,bkj->bki", x, ops.sin(x)),
    "tensordot": lambda x: ops.tensordot(x, RAMP, axes=1),
    "rfft": lambda x: list(ops.rfft(x)),
    "activations": lambda x: activations.gelu(activations.swish(x)),
    "activations-relu": lambda x: activations.relu(x, negative_slope=0.1, max_value=3.0, threshold=0.5),
    "activations-softmax": lambda x: activations.softmax(x, axis=1),
}
OF_IMAGE = {
    "resize": lambda x: ops.image.resize(x, (7, 4)),
    "resize-nearest": lambda x: ops.image.resize(x, (7, 4), "nearest"),
    "grayscale": lambda x: ops.image.rgb_to_grayscale(x),
    "patches": lambda x: ops.image.extract_patches(x, 2),
    "pad": lambda x: ops.image.pad_images(x, 1, 2, 0, 1),
    "crop": lambda x: ops.image.crop_images(x, 1, 2, 0, 1),
    "depth-space": lambda x: ops.depth_to_space(ops.space_to_depth(x, 2)[..., :8], 2),
    "max-pool": lambda x: ops.max_pool(x, 3, 2, "same"),
    "average-pool": lambda x: ops.average_pool(x, 2, 2),
    "conv": lambda x: ops.conv(x, np.resize(RAMP, (2, 2, 3, 2)), padding="same"),
    "attention": lambda x: ops.dot_product_attention(x, ops.sin(x), ops.square(x), is_causal=True),
}


def definitions() -> Iterator[Network]:
    unary = ((UNARY, [X]), (ON_POSITIVE, [POSITIVE]), (ON_EXTREMES, [EXTREMES]))
    for names, feeds in (*unary, (BINARY, [X, real(1, 5)]), (ON_TIES, [TIES, TIES])):
        for name in names:
            yield graph(f"ops-{name}", feeds, getattr(ops, name))
    for name in REDUCTIONS:
        body = getattr(ops, name)
        yield graph(f"ops-{name}", X, lambda x, body=body: [body(x, axis=1), body(x, axis=-1, keepdims=True)])
    for prefix, feed, table in (("", X, OF_ONE), ("image-", IMAGE, OF_IMAGE)):
        for name, body in table.items():
            yield graph(f"ops-{prefix}{name}", feed, body)
    integers = among(range(-4, 9), 4, 5)
    yield graph("ops-nan_to_num", EXTREMES, lambda x: ops.nan_to_num(x, 1.0, 9.0, -9.0))
    yield graph("ops-where-input", [flags(4, 1), X, X], ops.where)
    yield graph("ops-mean-integers", integers, lambda x: ops.mean(x, axis=1))
    yield graph("ops-promote-integers", [integers, X], lambda x, y: [x * y, x * 0.5, ops.exp(x)])
    yield graph("ops-promote-flags", [flags(4, 5), X], lambda x, y: x * y)
    yield graph("ops-promote-concatenate", [integers, X], lambda x, y: ops.concatenate([x, y], -1))
    for family in ("resnet50", "mobilenet_v2", "densenet"):
        yield graph(
            f"ops-preprocess-{family}", between(0, 255, 4, 4, 3), getattr(applications, family).preprocess_input
        )


def networks() -> Iterator[Network]:
    return (replace(network, only=3) for network in definitions())

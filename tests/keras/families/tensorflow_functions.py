"""TensorFlow's functions on Keras 2's tensors, which become TFOpLambda layers."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from operator import attrgetter

import numpy as np
from networks import L, Network, Tensor, among, between, flags, graph, real, strings, tf

X, IMAGE, POSITIVE = real(4, 5, scale=2), between(0, 1, 4, 6, 3), between(0.1, 0.9, 4, 5)
K = tf.keras.backend
RAMP = np.linspace(-1, 1, 5, dtype="float32")
TIES = among([-1.5, 0, 2], 4, 5, dtype="float32")
EXTREMES = among([-np.inf, -1, 0, 2, np.inf, np.nan], 4, 5, dtype="float32")
UNARY = """abs negative square exp sin cos tan atan sinh cosh tanh asinh sigmoid sign floor round identity stop_gradient
    zeros_like ones_like math.ceil math.erf math.expm1 math.softplus math.log_sigmoid
    nn.relu nn.relu6 nn.elu nn.selu nn.gelu nn.silu nn.softsign nn.leaky_relu nn.softmax nn.log_softmax nn.l2_normalize
    linalg.matrix_transpose transpose""".split()
ON_POSITIVE = "sqrt asin acos atanh math.log math.log1p math.rsqrt math.reciprocal".split()
BINARY = """add subtract multiply divide truediv realdiv maximum minimum atan2 math.squared_difference
    math.floordiv math.floormod""".split()
ON_TIES = "equal not_equal less less_equal greater greater_equal math.divide_no_nan".split()
ON_EXTREMES = "math.is_nan math.is_inf math.is_finite".split()
REDUCTIONS = """reduce_sum reduce_mean reduce_max reduce_min reduce_prod reduce_logsumexp math.reduce_std
    math.reduce_variance norm""".split()
OF_ONE = {
    "cast-int": lambda x: tf.cast(x, tf.int32),
    "cast-by-name": lambda x: tf.cast(tf.cast(x > 0, "float64"), dtype="float32"),
    "clip": lambda x: tf.clip_by_value(x, -1, clip_value_max=0.5),
    "clip-norm": lambda x: tf.clip_by_norm(x, 2.0, axes=[2]),
    "pow": lambda x: tf.pow(x, 3),
    "add-n": lambda x: tf.add_n([x, x * x, x]),
    "keywords": lambda x: tf.subtract(y=x, x=tf.square(x), name="difference"),
    "constant": lambda x: tf.multiply(x, tf.constant(RAMP)),
    "bias-add": lambda x: tf.nn.bias_add(x, RAMP),
    "leaky-alpha": lambda x: tf.nn.leaky_relu(x, alpha=0.05),
    "gelu-approximate": lambda x: tf.nn.gelu(x, approximate=True),
    "silu-beta": lambda x: tf.nn.silu(x, beta=2.0),
    "softmax-axis": lambda x: tf.nn.softmax(x, axis=1),
    "l2-axis": lambda x: tf.math.l2_normalize(x, axis=1, epsilon=1e-3),
    "norm-1": lambda x: tf.norm(x, ord=1, axis=-1),
    "moments": lambda x: list(tf.nn.moments(x, [1], keepdims=True)),
    "count_nonzero": lambda x: tf.math.count_nonzero(tf.nn.relu(x), axis=1),
    "sum-all": lambda x: tf.reduce_sum(x),
    "mean-axes": lambda x: tf.reduce_mean(x, [1, 2]),
    "any-all": lambda x: [tf.reduce_any(x > 2, axis=1), tf.reduce_all(x > -2, axis=-1)],
    "logical": lambda x: tf.logical_or(tf.logical_and(x > 0, x < 1), tf.logical_not(x > -2)),
    "argmax": lambda x: tf.argmax(x, axis=-1),
    "argmin": lambda x: tf.argmin(x, 1, output_type=tf.int32),
    "top-k": lambda x: list(tf.math.top_k(x, k=2)),
    "sort": lambda x: tf.sort(x, axis=1, direction="DESCENDING"),
    "argsort": lambda x: tf.argsort(x),
    "cumsum": lambda x: tf.cumsum(x, axis=1, exclusive=True, reverse=True),
    "cumprod": lambda x: tf.math.cumprod(x, 2),
    "where": lambda x: tf.where(x > 0, x, 0.1 * x),
    "where-scalars": lambda x: tf.where(x > 0, 1.0, -1.0),
    "where-indices": lambda x: tf.where(x > 2),
    "boolean-mask": lambda x: tf.boolean_mask(x, [True, False, True, True], axis=1),
    "reshape": lambda x: tf.reshape(x, [-1, 2, 10]),
    "transpose-perm": lambda x: tf.transpose(x, perm=[0, 2, 1]),
    "expand-squeeze": lambda x: tf.squeeze(tf.expand_dims(tf.expand_dims(x, 1), axis=-1), axis=[1]),
    "concat": lambda x: tf.concat([x, -x], axis=1),
    "stack": lambda x: tf.stack([x, -x], axis=-1),
    "unstack": lambda x: tf.unstack(x, axis=1),
    "split": lambda x: tf.split(x, 2, axis=1),
    "split-sizes": lambda x: tf.split(x, num_or_size_splits=[1, -1, 2], axis=-1),
    "split-used": lambda x: L.Subtract()(tf.split(x, 2, 1)[::-1]),
    "tile": lambda x: tf.tile(x, [1, 2, 1]),
    "repeat": lambda x: tf.repeat(x, 2, axis=1),
    "reverse": lambda x: tf.reverse(x, [1]),
    "roll": lambda x: tf.roll(x, shift=2, axis=2),
    "pad": lambda x: tf.pad(x, [[0, 0], [1, 2], [0, 1]], constant_values=3),
    "pad-reflect": lambda x: tf.pad(x, tf.constant([[0, 0], [1, 2], [2, 1]]), mode="REFLECT"),
    "pad-symmetric": lambda x: tf.pad(x, [[0, 0], [1, 2], [2, 1]], "symmetric"),
    "slice": lambda x: tf.slice(x, [0, 1, 2], [-1, 2, -1]),
    "strided-slice": lambda x: tf.strided_slice(x, [0, 1, 0], [0, 4, 5], [1, 2, 2], end_mask=1),
    "gather": lambda x: tf.gather(x, [3, 0], axis=2),
    "gather-batched": lambda x: tf.gather(x, tf.argmax(x, 2), axis=2, batch_dims=2),
    "gather-nd": lambda x: tf.gather_nd(x, [[0, 1], [1, 3]]),
    "one-hot": lambda x: tf.one_hot(tf.argmax(x, 2), 5, on_value=2.0, off_value=-1.0),
    "band-part": lambda x: tf.linalg.band_part(x, -1, 0),
    "matmul": lambda x: tf.matmul(x, x, transpose_b=True),
    "matmul-transposed-a": lambda x: tf.matmul(a=x, b=x, transpose_a=True),
    "matvec": lambda x: tf.linalg.matvec(x, x[:, 0]),
    "tensordot": lambda x: tf.tensordot(x, tf.constant(RAMP), axes=1),
    "ensure-shape": lambda x: tf.ensure_shape(x, [None, 4, 5]),
    "convert": lambda x: tf.convert_to_tensor(x) + 1,
    "backend": lambda x: K.sqrt(K.maximum(K.sum(K.square(x), axis=1, keepdims=True), K.epsilon())),
    "backend-shapes": lambda x: K.concatenate([K.expand_dims(K.mean(x, 1), 1), K.clip(x, 0, 1)], 1),
    "backend-batch-dot": lambda x: K.batch_dot(x, K.permute_dimensions(x, (0, 2, 1))),
    "keras-activations": lambda x: tf.keras.activations.gelu(tf.keras.activations.relu(x, 0.1, 3.0)),
}
OF_FREE_SHAPE = {
    "whole": lambda x: tf.shape(x),
    "wide": lambda x: tf.shape(x, out_type=tf.int64)[1:],
    "flatten": lambda x: tf.reshape(x, (tf.shape(x)[0], -1)),
    "heads": lambda x: L.Dense(2)(tf.reshape(x, [tf.shape(x)[0], tf.shape(x)[1], 1, 5])),
    "product": lambda x: tf.reshape(x, tf.stack([tf.shape(x)[0] * tf.shape(x)[1], 5])),
    "restored": lambda x: tf.reshape(L.Dense(5)(tf.reshape(x, [-1, 5])), tf.shape(x)),
    "concatenated": lambda x: tf.reshape(x, tf.concat([tf.shape(x)[:2], [5, 1]], 0)),
    "half": lambda x: x[:, : tf.shape(x)[1] // 2],
    "positions": lambda x: x + L.Embedding(9, 5)(tf.range(start=0, limit=tf.shape(x)[1], delta=1)),
    "tile": lambda x: tf.tile(x[:, :1], [1, tf.shape(x)[1], 1]),
    "broadcast": lambda x: tf.broadcast_to(x[:, :1], tf.shape(x)),
    "fill": lambda x: tf.concat([tf.fill([tf.shape(x)[0], 1, 5], 2.0), tf.zeros(tf.shape(x)), tf.ones(tf.shape(x))], 1),
    "eye": lambda x: tf.matmul(x, x, transpose_b=True) * tf.eye(tf.shape(x)[1]),
}
OF_IMAGE = {
    "resize": lambda x: tf.image.resize(x, (7, 4)),
    "resize-nearest": lambda x: tf.image.resize(x, size=[7, 4], method="nearest"),
    "resize-bicubic": lambda x: tf.image.resize(x, [7, 9], tf.image.ResizeMethod.BICUBIC),
    "resize-by-shape": lambda x: tf.image.resize(x, tf.shape(x)[1:3] * 2),
    "resize-corners": lambda x: tf.compat.v1.image.resize_bilinear(x, (7, 9), align_corners=True),
    "resize-v1": lambda x: tf.compat.v1.image.resize(x, (7, 9)),
    "depth-space": lambda x: tf.nn.depth_to_space(tf.nn.space_to_depth(x, 2)[..., :8], block_size=2),
    "grayscale": lambda x: tf.image.grayscale_to_rgb(tf.image.rgb_to_grayscale(x)),
    "flip": lambda x: tf.image.flip_left_right(x),
    "standardization": lambda x: tf.image.per_image_standardization(x),
    "patches": lambda x: tf.image.extract_patches(x, [1, 2, 2, 1], [1, 2, 2, 1], [1, 1, 1, 1], "VALID"),
    "max-pool": lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME"),
    "avg-pool": lambda x: tf.nn.avg_pool(x, ksize=2, strides=2, padding="VALID"),
    "conv": lambda x: tf.nn.conv2d(x, tf.constant(np.resize(RAMP, (2, 2, 3, 2))), 1, "SAME"),
    "lrn": lambda x: tf.nn.local_response_normalization(x, 1, 2.0, 0.5, 0.75),
}


def masked_mean(x: Tensor, y: Tensor) -> Tensor:
    mask = tf.cast(tf.sequence_mask(y, 4), x.dtype)[..., tf.newaxis]
    return tf.reduce_sum(x * mask, 1) / tf.reduce_sum(mask, 1)


def definitions() -> Iterator[Network]:
    def function(path: str) -> tuple[str, Callable[..., Tensor]]:
        return f"ops-tf-{path.split('.')[-1]}", attrgetter(path)(tf)

    unary = ((UNARY, [X]), (ON_POSITIVE, [POSITIVE]), (ON_EXTREMES, [EXTREMES]))
    for paths, feeds in (*unary, (BINARY, [X, real(1, 5)]), (ON_TIES, [TIES, TIES])):
        for name, body in map(function, paths):
            yield graph(name, feeds, body)
    for name, body in map(function, REDUCTIONS):
        yield graph(name, X, lambda x, body=body: [body(x, axis=1), body(x, axis=-1, keepdims=True)])
    for prefix, feed, table in (("", X, OF_ONE), ("shape-", X.free(1), OF_FREE_SHAPE), ("image-", IMAGE, OF_IMAGE)):
        for name, body in table.items():
            yield graph(f"ops-tf-{prefix}{name}", feed, body)
    yield graph("ops-tf-sequence-mask", [X, among([1, 2, 4])], masked_mean)
    yield graph("ops-tf-where-input", [flags(4, 1), X, X], tf.where)
    yield graph("ops-tf-strings", strings(["A b", "Cd"], 2), lambda x: tf.strings.length(tf.strings.lower(x)))
    applications = tf.keras.applications
    for family in ("resnet50", "mobilenet_v2", "densenet"):
        yield graph(
            f"ops-tf-preprocess-{family}", between(0, 255, 4, 4, 3), getattr(applications, family).preprocess_input
        )


def networks() -> Iterator[Network]:
    return (replace(network, only=2) for network in definitions())

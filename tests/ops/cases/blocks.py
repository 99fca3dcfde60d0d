"""The blocks of well-known networks, which the rewrites fuse."""

from collections.abc import Iterator

import tensorflow as tf
from recording import Case, graph, values

IMAGE = values(1, 9, 8, 4, low=-1, high=1)
TOKENS = values(2, 5, 8, low=-1, high=1)


def weights(*shape: int) -> tf.Tensor:
    return tf.constant(values(*shape, low=-0.5, high=0.5))


def conv(x: tf.Tensor, taps: int, channels: int, filters: int, stride: int = 1, padding: str = "SAME") -> tf.Tensor:
    return tf.nn.conv2d(x, weights(taps, taps, channels, filters), stride, padding)


def depthwise(x: tf.Tensor, channels: int, stride: int = 1) -> tf.Tensor:
    return tf.nn.depthwise_conv2d(x, weights(3, 3, channels, 1), [1, stride, stride, 1], "SAME")


def batch_norm(x: tf.Tensor, channels: int) -> tf.Tensor:
    scale, offset, mean, variance = (values(channels, low=low, high=2) for low in (-2, -1, 0, 1))
    return tf.compat.v1.nn.fused_batch_norm(x, scale, offset, mean, variance, is_training=False)[0]


def stem(x: tf.Tensor) -> tf.Tensor:
    border = [[0, 0], [1, 1], [1, 1], [0, 0]]
    y = tf.nn.relu(batch_norm(tf.nn.bias_add(conv(tf.pad(x, border), 3, 4, 6, 2, "VALID"), weights(6)), 6))
    return tf.nn.max_pool2d(tf.pad(y, border), 3, 2, "VALID")


def bottleneck(x: tf.Tensor) -> tf.Tensor:
    y = tf.nn.relu(conv(tf.nn.relu(conv(x, 3, 4, 6)), 1, 6, 4) + x)
    return conv(y, 1, 4, 5, 2) + conv(tf.nn.relu(conv(y, 1, 4, 3, 2)), 3, 3, 5)


def inverted_residual(x: tf.Tensor) -> tf.Tensor:
    wide = tf.nn.relu6(batch_norm(conv(x, 1, 4, 20), 20))
    return conv(tf.nn.relu6(depthwise(wide, 20)), 1, 20, 4) + x


def squeeze_and_excitation(x: tf.Tensor) -> tf.Tensor:
    y = depthwise(conv(x, 1, 4, 12), 12, 2)
    y *= tf.sigmoid(y)
    return conv(y * tf.sigmoid(conv(tf.reduce_mean(y, [1, 2], keepdims=True), 1, 12, 12)), 1, 12, 3)


def dilated(x: tf.Tensor) -> tf.Tensor:
    spread = tf.space_to_batch(x, [2, 2], [[2, 3], [2, 2]])
    return tf.nn.leaky_relu(tf.batch_to_space(conv(spread, 3, 4, 2, padding="VALID"), [2, 2], [[0, 1], [0, 0]]))


def upsampling(x: tf.Tensor) -> tf.Tensor:
    low = tf.nn.avg_pool2d(x[:, 1:], 2, 2, "VALID")
    high = tf.nn.conv2d_transpose(low, weights(2, 2, 3, 4), [1, 8, 8, 3], 2)
    return tf.sigmoid(conv(tf.concat([tf.nn.relu(high + weights(3)), x[:, 1:]], 3), 3, 7, 1))


def winograd(x: tf.Tensor) -> tf.Tensor:
    """Tiling keeps the file small, although the method needs many channels and pixels to pay."""
    filters = tf.tile(weights(3, 3, 4, 4) / 8, [1, 1, 8, 8])
    return tf.nn.relu(tf.nn.conv2d(tf.tile(x, [1, 3, 3, 8]), filters, 1, "SAME"))[:, ::5, ::5, ::7]


def attention(x: tf.Tensor) -> tf.Tensor:
    query, key, value = (tf.einsum("abc,cde->abde", x, weights(8, 2, size)) for size in (4, 4, 3))
    shares = tf.nn.softmax(tf.einsum("aecd,abcd->acbe", key, query * 0.5))
    y = x + tf.einsum("abcd,cde->abe", tf.einsum("acbe,aecd->abcd", shares, value), weights(2, 3, 8))
    mean, variance = tf.nn.moments(y, [2], keepdims=True)
    return tf.nn.batch_normalization(y, mean, variance, weights(8), weights(8) + 1, 1e-3)


def feed_forward(x: tf.Tensor) -> list[tf.Tensor]:
    y = tf.nn.bias_add(tf.reshape(tf.reshape(x, [-1, 8]) @ weights(8, 20), [2, 5, 20]), weights(20))
    return [x + tf.nn.gelu(y) @ weights(20, 8), tf.nn.gelu(x @ weights(8, 6), approximate=True)]


def cases() -> Iterator[Case]:
    for build in (stem, bottleneck, inverted_residual, squeeze_and_excitation, dilated, upsampling, winograd):
        yield graph(build.__name__, build, IMAGE)
    for build in (attention, feed_forward):
        yield graph(build.__name__, build, TOKENS)

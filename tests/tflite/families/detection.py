"""What follows a detector, and MediaPipe's custom ops."""

import numpy as np
from flatbuffers import flexbuffers
from networks import FLOAT, Net, family


@family(*FLOAT)
def detections(net: Net) -> list[int]:
    """All rows of the results are filled, since LiteRT leaves the others as they were."""
    anchors, classes = 40, 3
    options = {
        "max_detections": 6,
        "max_classes_per_detection": 1,
        "detections_per_class": net.pick(2, 100),
        "use_regular_nms": net.pick(False, True),
        "nms_score_threshold": 0.3,
        "nms_iou_threshold": 0.4,
        "num_classes": classes,
        **{"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0},
    }
    scores = net.input([1, anchors, classes + net.between(0, 1)], 0, 1)
    inputs = [net.input([1, anchors, net.pick(4, 6)]), scores, net.fixed([anchors, 4], 0.1, 0.9)]
    results = [net.result() for _ in range(4)]
    return net.op("TFLite_Detection_PostProcess", inputs, results, custom=bytes(flexbuffers.Dumps(options)))


@family(*FLOAT)
def suppression(net: Net) -> list[int]:
    corners = np.sort(net.random.random((20, 2, 2)), 1).reshape(20, 4)
    limits = [net.constant(12), net.constant(0.2, "float32"), net.constant(0.4, "float32")]
    inputs = [net.given(corners, "float32"), net.input([20], 0, 1), *limits]
    soft = [net.tensor("int32"), net.result(), net.tensor("int32")]
    return [
        *net.op("NON_MAX_SUPPRESSION_V4", inputs, [net.tensor("int32"), net.tensor("int32")]),
        *net.op("NON_MAX_SUPPRESSION_V5", [*inputs, net.constant(0, "float32")], soft),
    ]


@family(*FLOAT)
def transposed_convolution_with_bias(net: Net) -> int:
    net.kernels = "BUILTIN"  # Only XNNPACK has MediaPipe's ops.
    taps, is_valid = net.between(2, 4), net.pick(False, True)
    sizes = [2 * size + (taps - 2) * is_valid for size in (3, 4)]
    inputs = [net.input([1, 3, 4, 5]), net.weights([2, taps, taps, 5], 5), net.fixed([2])]
    options = np.array([1 + is_valid, 2, 2], np.int32).tobytes()
    return net.op("Convolution2DTransposeBias", inputs, net.tensor("float32", [1, *sizes, 2]), custom=options)


@family(*FLOAT)
def unpooling(net: Net) -> int:
    net.kernels = "BUILTIN"
    height, width = net.between(2, 3), net.between(2, 3)
    options = np.array([2, width, height, width, height, 0, 0, 0, 0, 0], np.int32).tobytes()
    shape, small = [1, 2 * height, 3 * width, 4], [1, 2, 3, 4]
    halves = [net.tensor("float32", small) for _ in range(2)]
    pooled, places = net.op("MaxPoolingWithArgmax2D", [net.input(shape)], halves, custom=options)
    changed = net.op("LOGISTIC", [pooled], net.tensor("float32", small))
    return net.op("MaxUnpooling2D", [changed, places], net.tensor("float32", shape), custom=options)

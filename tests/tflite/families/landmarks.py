"""MediaPipe's ops around landmarks. LiteRT lacks them, so NumPy and SciPy answer."""

import numpy as np
from flatbuffers import flexbuffers
from networks import FLOAT, Net, family
from scipy.ndimage import map_coordinates


def options_of(subset: list[int], **numbers: float) -> bytes:
    builder = flexbuffers.Builder()
    with builder.Map():
        builder.TypedVectorFromElements("subset_idxs", subset)
        for key, number in numbers.items():
            builder.Add(key, number)
    return bytes(builder.Finish())


@family(*FLOAT)
def landmarks(net: Net) -> list[int]:
    marks, picture, inner = (
        net.input([1, 7, 3], 1, 8),
        net.input([1, 9, 10, 2]),
        net.input([1, 3, net.between(2, 3)], 0, 4),
    )
    width, height, target, subset = net.between(3, 5), net.between(3, 5), net.pick(0.0, 0.4), [0, 2, 3, 5, 6]
    size = {"output_width": width, "output_height": height}
    turn = {"left_rotation_idx": 1, "right_rotation_idx": 4, "target_rotation_radians": target}
    options = {"custom": options_of(subset, **size, **turn, scale_x=1.5, scale_y=1.25), "version": 2}
    region = net.op("Landmarks2TransformMatrix", [marks], net.result(), **options)
    crop = net.op("TransformTensorBilinear", [picture, region], net.result(), **options)
    placed = net.op("TransformLandmarks", [inner, region], net.result(), **options)

    marks, picture, inner = (value[0].astype(float) for value in net.feeds.values())
    points = marks[:, 0] + 1j * marks[:, 1]
    rotation = np.exp(1j * (np.angle(points[4] - points[1]) - target))
    upright = points[subset] / rotation

    def in_picture(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        sides = ((upright.real, 1.5 * (x / width - 0.5)), (upright.imag, 1.25 * (y / height - 0.5)))
        across, down = ((side.min() + side.max()) / 2 + np.ptp(side) * share for side, share in sides)
        return rotation * (across + 1j * down)

    grid = in_picture(*np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5)) - 0.5 - 0.5j
    sampled = np.stack(
        [map_coordinates(plane, [grid.imag, grid.real], order=1) for plane in picture.transpose(2, 0, 1)], -1
    )
    moved = in_picture(inner[:, 0], inner[:, 1])
    net.answers = {crop: sampled[None], placed: np.column_stack([moved.real, moved.imag, inner[:, 2:]])[None]}
    return [crop, placed]

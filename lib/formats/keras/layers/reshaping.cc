// Layers that only move elements, or add zeros. A row's variant is its number of spatial axes.
#include <algorithm>

#include "lib/formats/keras/layer_def.h"
#include "lib/formats/keras/layers/images.h"
#include "lib/formats/keras/layers/windows.h"

namespace tensorctl::keras {
namespace {

// Of one item of the batch; -1 unless it is known.
int64_t ItemSize(const Expr& x) { return x.shape().rank() > 0 ? x.shape().Slice(1).size() : kUnknownDim; }

KerasTensors LowerFlatten(LayerCall& call) {
  Expr x = call.Input();
  if (call.IsChannelsFirst() && x.rank() > 2) x = MoveAxis(x, 1, -1);
  return ItemSize(x) > 0 ? Reshape(x, {-1, ItemSize(x)}) : Reshape(x, {ExtentOf(x, 0), -1});
}

KerasTensors LowerReshape(LayerCall& call) {
  const Expr x = call.Input();
  Ints dims = call.IntList("target_shape");
  if (const auto free = std::ranges::find(dims, -1); free != dims.end() && ItemSize(x) > 0) {
    *free = 1;
    *free = ItemSize(x) / std::max<int64_t>(Shape(dims).size(), 1);
  }
  const int64_t size = Shape(dims).size();
  Require(Compatible(size, ItemSize(x)), "its input {} does not fit {}", x.shape(),
          ListText(call.IntList("target_shape")));
  Extents shape = {size > 0 && size == ItemSize(x) ? Extent(-1) : ExtentOf(x, 0)};
  shape.insert(shape.end(), dims.begin(), dims.end());
  return Reshape(x, shape);
}

KerasTensors LowerPermute(LayerCall& call) {
  Ints order = call.IntList("dims");
  order.insert(order.begin(), 0);
  return Transpose(call.Input(), order);
}

KerasTensors LowerRepeatVector(LayerCall& call) {
  const Expr x = WithRank(call.Input(), 2);
  return Apply("Tile", {ExpandDims(x, 1), IntsBeside(x, {1, call.Size("n"), 1})});
}

// Before and after, for each axis. The config has one number, one for each axis, or two for each.
Ints Margins(LayerCall& call, std::string_view key) {
  const size_t rank = call.row().variant;
  const Json& stated = call.Required(key);
  Ints margins;
  if (stated.is_object()) {  // Keras 1.
    for (const char* side : {"top_pad", "bottom_pad", "left_pad", "right_pad"})
      margins.push_back(stated.value(side, 0));
    if (rank == 1) margins.erase(margins.begin(), margins.begin() + 2);
  } else {
    for (const Json& entry : stated.is_array() ? stated : Json(std::vector(rank, stated))) {
      Require(!entry.is_null(), "its {} has a null", key);
      for (const Json& side : entry) margins.push_back(IntegerOf(side));
      if (!entry.is_array() && (!stated.is_array() || stated.size() == rank)) margins.push_back(margins.back());
    }
  }
  Require(margins.size() == 2 * rank && std::ranges::min(margins) >= 0, "its {} is {}", key, ListText(margins));
  return margins;
}

int FirstSpatialAxis(LayerCall& call) { return call.IsChannelsFirst() ? 2 : 1; }

KerasTensors LowerZeroPadding(LayerCall& call) {
  const Ints margins = Margins(call, "padding");
  return PadAxes(WithRank(call.Input(), call.row().variant + 2), FirstSpatialAxis(call),
                 {margins.begin(), margins.end()});
}

KerasTensors LowerCropping(LayerCall& call) {
  const Ints margins = Margins(call, "cropping");
  const Expr x = WithRank(call.Input(), call.row().variant + 2);
  Extents begins(x.rank(), 0);
  Extents sizes(x.rank(), -1);
  for (size_t i = 0; i < margins.size(); i += 2) {
    const auto axis = static_cast<int64_t>(FirstSpatialAxis(call) + i / 2);
    begins[axis] = margins[i];
    sizes[axis] = Larger(ExtentOf(x, axis) - margins[i] - margins[i + 1], 0);
  }
  return Apply("Slice", {x, VectorOf(x, begins), VectorOf(x, sizes)});
}

KerasTensors LowerUpSampling(LayerCall& call) {
  const int rank = call.row().variant;
  const Ints factors = call.Sizes("size", rank);
  if (rank == 2) {
    const Expr x = ToChannelsLast(call, call.Input(), rank);
    const Extents size = {ExtentOf(x, 1) * factors[0], ExtentOf(x, 2) * factors[1]};
    return FromChannelsLast(call, ResizeImages(x, VectorOf(x, size), call.String("interpolation", "nearest"), false));
  }
  Expr x = WithRank(call.Input(), rank + 2);
  for (int axis = 0; axis < rank; ++axis) x = RepeatElements(x, factors[axis], FirstSpatialAxis(call) + axis);
  return x;
}

constexpr LayerDef kReshapingLayers[] = {
    {"Flatten", LowerFlatten},
    {"Reshape", LowerReshape},
    {"Permute", LowerPermute},
    {"RepeatVector", LowerRepeatVector},
    {"ZeroPadding1D", LowerZeroPadding, 0, 1},
    {"ZeroPadding2D", LowerZeroPadding, 0, 2},
    {"ZeroPadding3D", LowerZeroPadding, 0, 3},
    {"Cropping1D", LowerCropping, 0, 1},
    {"Cropping2D", LowerCropping, 0, 2},
    {"Cropping3D", LowerCropping, 0, 3},
    {"UpSampling1D", LowerUpSampling, 0, 1},
    {"UpSampling2D", LowerUpSampling, 0, 2},
    {"UpSampling3D", LowerUpSampling, 0, 3},
};

}  // namespace

std::span<const LayerDef> ReshapingLayers() { return kReshapingLayers; }

}  // namespace tensorctl::keras

#include <algorithm>

#include "lib/export/onnx/onnx_target.h"

namespace tensorctl::exporter::to_onnx {
namespace {

Ints Simplified(Ints order) { return std::ranges::is_sorted(order) ? Ints() : std::move(order); }

// A free dimension counts as more than 1, and as no multiple of a real length.
constexpr int64_t kFreeLength = 1'000'003;

Ints LengthsForMatching(const Shape& shape) {
  Ints dims = shape.dims();
  std::ranges::replace(dims, kUnknownDim, kFreeLength);
  return dims;
}

Ints LongAxes(const Ints& dims, Ints axes) {
  std::erase_if(axes, [&](int64_t axis) { return dims[axis] == 1; });
  return axes;
}

}  // namespace

int64_t AxisIn(const Value& value, int64_t axis) {
  if (value.order.empty()) return axis;
  return std::ranges::find(value.order, NormalizeAxis(axis, static_cast<int>(value.order.size()))) -
         value.order.begin();
}

Ints AxesIn(const Value& value, Ints axes) {
  for (int64_t& axis : axes) axis = AxisIn(value, axis);
  return axes;
}

Ints ChannelsFirst(int rank) {
  Ints order = AxesFrom(0, rank - 1);
  order.insert(order.begin() + 1, rank - 1);
  return order;
}

Ints OrderWithout(const Ints& order, const Ints& axes) {
  Ints gone = order.empty() ? Ints() : axes;
  for (int64_t& axis : gone) axis = NormalizeAxis(axis, static_cast<int>(order.size()));
  Ints kept;
  for (const int64_t axis : order) {
    if (std::ranges::count(gone, axis) == 0)
      kept.push_back(axis - std::ranges::count_if(gone, [&](int64_t g) { return g < axis; }));
  }
  return Simplified(std::move(kept));
}

// It goes among the spatial axes, so that a convolution along one axis needs no transpose.
Ints OrderWith(Ints order, int64_t axis) {
  if (order.empty()) return order;
  const int64_t rank = std::ssize(order);
  for (int64_t& other : order) other += other >= axis ? 1 : 0;
  const auto place = axis == 0 ? order.begin() : axis < rank - 1 ? std::ranges::find(order, axis + 1) : order.end();
  order.insert(place, axis);
  return Simplified(std::move(order));
}

// Each run of axes that the reshape merges or splits must lie together.
std::optional<Ints> OrderAfterReshape(const Value& value, const Shape& from, const Shape& to) {
  const Ints before = LengthsForMatching(from);
  const Ints after = LengthsForMatching(to);
  if (!FixedReshape(from) || !FixedReshape(to) || from.is_known() != to.is_known()) return std::nullopt;
  const Ints stored = LongAxes(before, value.order);
  const Ints sources = LongAxes(before, AxesFrom(0, from.rank()));
  const Ints results = LongAxes(after, AxesFrom(0, to.rank()));
  std::map<int64_t, Ints> runs;  // By where they lie. The axes count only the long ones.
  size_t j = 0;
  for (size_t i = 0; i < sources.size();) {
    const int64_t place = std::ranges::find(stored, sources[i]) - stored.begin();
    int64_t taken = before[sources[i++]];
    for (int64_t given = 1, next = place + 1; given != taken;) {
      if (given < taken && j < results.size()) {
        runs[place].push_back(static_cast<int64_t>(j));
        given *= after[results[j++]];
      } else if (given > taken && i < sources.size() && next < std::ssize(stored) && stored[next++] == sources[i]) {
        taken *= before[sources[i++]];
      } else {
        return std::nullopt;
      }
    }
  }
  if (j != results.size()) return std::nullopt;
  Ints order;
  for (const auto& [place, run] : runs) order.insert(order.end(), run.begin(), run.end());
  order = Simplified(std::move(order));
  for (int axis = 0; axis < to.rank(); ++axis) {
    if (after[axis] == 1) order = OrderWith(std::move(order), axis);
  }
  return order;
}

Operands InCommonOrder(LoweringCall& call, int count) {
  const int rank = call.out().shape.rank();
  Operands operands;
  double largest = 0;
  for (int i = 0; i < count && rank > 0; ++i) {
    if (call.in(i).value || call.shape(i).rank() != rank) continue;
    // Of equal operands, one with channels first wins, unless it has been transposed already.
    double size = call.Laid(i).order.empty() ? 1 : call.HasInOrder(call.Laid(i)) ? 0.75 : 1.5;
    for (const int64_t dim : LengthsForMatching(call.shape(i))) size *= static_cast<double>(dim);
    if (size > largest) operands.order = call.Laid(i).order;
    largest = std::max(largest, size);
  }
  for (int i = 0; i < count; ++i) {
    Value value = call.Laid(i);
    const int missing = rank - call.shape(i).rank();
    if (operands.order.empty() || (missing > 0 && call.shape(i).size() == 1)) {
      operands.ids.push_back(call.InOrder(value));
      continue;
    }
    if (missing > 0) {
      value = Unsqueezed(call, call.InOrder(value), AxesFrom(0, missing));
      call.tensor(value.id).shape = Shape(Ints(missing, 1)) + call.shape(i);
    }
    operands.ids.push_back(call.InOrder(value, operands.order));
  }
  return operands;
}

TensorId Int64s(const LoweringCall& call, const Ints& values) { return call.Constant(values, DType::kInt64); }

TensorId Unsqueezed(LoweringCall& call, TensorId id, const Ints& axes) {
  const Tensor value = call.tensor(id).value;
  if (!value) return call.Emit("Unsqueeze", {id, Int64s(call, axes)});
  Shape shape = value.shape();
  for (const int64_t axis : axes) shape.Insert(NormalizeAxis(axis, shape.rank() + 1), 1);
  return call.Constant(value.Reshaped(shape));
}

TensorId Squeezed(LoweringCall& call, TensorId id, const Ints& axes) {
  return axes.empty() ? id : call.Emit("Squeeze", {id, Int64s(call, axes)});
}

TensorId Reshaped(LoweringCall& call, TensorId id, const Ints& dims) {
  return call.Emit("Reshape", {id, Int64s(call, dims)});
}

TensorId LengthsOf(LoweringCall& call, TensorId id, const Ints& axes) {
  return call.Emit("Gather", {call.EmitAs({DType::kInt64}, "Shape", {id}), Int64s(call, axes)});
}

}  // namespace tensorctl::exporter::to_onnx

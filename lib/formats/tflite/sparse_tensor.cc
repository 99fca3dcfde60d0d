#include "lib/formats/tflite/sparse_tensor.h"

#include <algorithm>
#include <numeric>

namespace tensorctl::tflite {
namespace {

std::vector<int64_t> IndexesOf(schema::Indexes type, const void* table) {
  if (table == nullptr) return {};
  if (type == schema::Indexes::Int32Indexes) return IntsOf(static_cast<const schema::Int32Indexes*>(table)->values());
  if (type == schema::Indexes::UInt16Indexes) return IntsOf(static_cast<const schema::UInt16Indexes*>(table)->values());
  if (type == schema::Indexes::UInt8Indexes) return IntsOf(static_cast<const schema::UInt8Indexes*>(table)->values());
  return {};
}

// From where each position of the level above starts in the dense tensor, to the same for this level.
std::vector<int64_t> Descend(const schema::SparseLevel& level, int64_t extent, int64_t stride,
                             const std::vector<int64_t>& above) {
  std::vector<int64_t> starts;
  if (!level.is_compressed()) {
    for (const int64_t start : above) {
      for (int64_t i = 0; i < extent; ++i) starts.push_back(start + i * stride);
    }
    return starts;
  }
  const std::vector<int64_t> segments = IndexesOf(level.segments_type(), level.segments());
  const std::vector<int64_t> indexes = IndexesOf(level.indexes_type(), level.indexes());
  Require(segments.size() == above.size() + 1 && segments[0] == 0 && std::ranges::is_sorted(segments) &&
              segments.back() <= std::ssize(indexes),
          "its sparse segments do not fit its indexes");
  for (size_t position = 0; position < above.size(); ++position) {
    Require(segments[position + 1] - segments[position] <= extent, "a sparse segment is longer than its axis");
    for (int64_t i = segments[position]; i < segments[position + 1]; ++i) {
      Require(0 <= indexes[i] && indexes[i] < extent, "the sparse index {} is not below {}", indexes[i], extent);
      starts.push_back(above[position] + indexes[i] * stride);
    }
  }
  return starts;
}

}  // namespace

Tensor DenseTensor(const schema::Sparsity& sparsity, const Shape& shape, FunctionRef<Tensor(const Shape&)> read) {
  constexpr int64_t kMostElements = int64_t{1} << 28;
  if (shape.size() > kMostElements) FailUnsupported("a sparse constant of shape {} is too large", shape);
  const std::vector<int64_t> order = IntsOf(sparsity.axis_order());
  const std::vector<int64_t> blocked = IntsOf(sparsity.blocked_axes());
  std::vector<int64_t> axes(shape.rank() + blocked.size());
  std::iota(axes.begin(), axes.end(), 0);
  Require(axes.size() <= 2 * shape.dims().size() && std::ranges::is_permutation(order, axes),
          "its sparse axes are {:.80}, but its shape is {}", ListText(order), shape);
  std::vector<int64_t> extents = shape.dims();
  std::vector<int64_t> strides = StridesOf(shape);
  for (const int64_t axis : blocked) {
    const int64_t level = std::ranges::find(order, std::ssize(extents)) - order.begin();
    const int64_t size = ItemOf(sparsity.levels(), level, "sparse level").size();
    Require(0 <= axis && axis < shape.rank() && size > 0 && extents[axis] % size == 0,
            "blocks of {} do not fit axis {} of {}", size, axis, shape);
    extents.push_back(size);
    strides.push_back(strides[axis]);
    extents[axis] /= size;
    strides[axis] *= size;
  }
  std::vector<int64_t> places = {0};
  for (int64_t level = 0; level < std::ssize(order); ++level)
    places =
        Descend(ItemOf(sparsity.levels(), level, "sparse level"), extents[order[level]], strides[order[level]], places);
  const Tensor stored = read({std::ssize(places)});
  Tensor dense = Tensor::Zeros(stored.dtype(), shape);
  const size_t size = stored.element_size();
  for (size_t i = 0; i < places.size(); ++i)
    std::memcpy(dense.mutable_bytes() + places[i] * size, stored.bytes() + i * size, size);
  return dense;
}

}  // namespace tensorctl::tflite

#include "lib/ops/array/indices.h"

#include <cstring>

#include "lib/base/parallel.h"

namespace tensorctl {

std::string CoordinatesText(int64_t position, const Shape& shape) {
  std::vector<int64_t> coordinates(shape.rank());
  for (int axis = shape.rank() - 1; position > 0; position /= shape[axis--]) coordinates[axis] = position % shape[axis];
  return coordinates.empty() ? "" : ListText(coordinates);
}

std::vector<int64_t> CheckedIndices(const Tensor& indices, int64_t limit, std::string_view name) {
  std::vector<int64_t> values = indices.Aligned().ToInts();
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (values[i] < 0 || values[i] >= limit)
      Fail("{}{} = {} is not in [0, {})", name, CoordinatesText(i, indices.shape()), values[i], limit);
  }
  return values;
}

std::vector<int64_t> SliceNumbers(const Tensor& indices, const Shape& shape, bool tolerate) {
  const std::vector<int64_t> values = indices.Aligned().ToInts();
  const Shape rows = indices.shape().Slice(0, -1);
  const int64_t depth = indices.dim(-1);
  std::vector<int64_t> numbers(rows.size());
  for (int64_t row = 0; row < std::ssize(numbers); ++row) {
    const std::span<const int64_t> index(values.data() + row * depth, depth);
    int64_t number = 0;
    for (int64_t axis = 0; axis < depth && number >= 0; ++axis) {
      number = index[axis] >= 0 && index[axis] < shape[axis] ? number * shape[axis] + index[axis] : -1;
    }
    if (number < 0 && !tolerate)
      Fail("indices{} = {} does not index into shape {}", CoordinatesText(row, rows), ListText(index), shape);
    numbers[row] = number;
  }
  return numbers;
}

bool ToleratesBadIndices(const AttrMap& attrs) {
  const auto* policy = attrs.FindAs<std::string>("bad_indices_policy");
  if (policy == nullptr || policy->empty() || *policy == "DEFAULT" || *policy == "ERROR") return false;
  Require(*policy == "IGNORE", "bad_indices_policy is {}, but must be DEFAULT, ERROR or IGNORE", *policy);
  return true;
}

Shape SliceShape(const NodeContext& c, int data, int indices) {
  if (!c.shape(data).has_rank() || !c.shape(indices).has_rank()) return Shape::Unknown();
  const int rank = c.shape(indices).rank();
  if (rank > c.shape(data).rank() || !Compatible(c.shape(data).Slice(0, rank), c.shape(indices))) {
    Fail("{} has shape {}, which does not start with that of {}, {}", c.InputName(data), c.shape(data),
         c.InputName(indices), c.shape(indices));
  }
  return c.shape(data).Slice(rank);
}

void GatherRows(const Tensor& from, const std::vector<int64_t>& rows, int64_t row_size, Tensor& to) {
  const size_t bytes = row_size * from.element_size();
  const bool is_plain = kPlainTypes.contains(from.dtype());
  if (bytes == 0) return;
  ParallelFor(std::ssize(rows), 15 + static_cast<double>(bytes) / 8, [&](int64_t begin, int64_t end) {
    const std::byte* source = from.bytes();
    std::byte* target = to.mutable_bytes();
    for (int64_t i = begin; i < end; ++i) {
      // Both ends, since a short row of a mapped table may lie across two cache lines.
      constexpr int64_t kRowsAhead = 16;
      if (const int64_t next = i + kRowsAhead < end ? rows[i + kRowsAhead] : -1; next >= 0) {
        __builtin_prefetch(source + next * bytes);
        __builtin_prefetch(source + (next + 1) * bytes - 1);
      }
      if (rows[i] < 0) {
        FillElements(Tensor::Zeros(to.dtype(), {}), 0, to, i * row_size, row_size);
      } else if (!is_plain) {
        CopyElements(from, rows[i] * row_size, to, i * row_size, row_size);
      } else if (bytes == sizeof(float)) {  // A size that the compiler knows saves the call.
        std::memcpy(target + i * sizeof(float), source + rows[i] * sizeof(float), sizeof(float));
      } else {
        std::memcpy(target + i * bytes, source + rows[i] * bytes, bytes);
      }
    }
  });
}

void ScatterRows(const Tensor& from, const std::vector<int64_t>& rows, int64_t row_size,
                 std::optional<cpu::Combine> how, Tensor& to) {
  const cpu::ElementLoop loop = how ? cpu::CombineLoop(*how, to.dtype()) : nullptr;
  const size_t bytes = row_size * to.element_size();
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    if (rows[i] < 0) continue;
    if (loop == nullptr) {
      CopyElements(from, i * row_size, to, rows[i] * row_size, row_size);
    } else {
      std::byte* target = to.mutable_bytes() + rows[i] * bytes;
      loop(row_size, target, target, from.bytes() + i * bytes, nullptr);
    }
  }
}

}  // namespace tensorctl

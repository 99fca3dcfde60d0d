#include "kernels/cpu/strided_copy.h"

#include <algorithm>
#include <cstring>

#include "lib/base/dispatch.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

using Axis = StridedCopy::Axis;

constexpr int64_t kTileElements = 4096;  // Source and destination of a float32 tile fit in the first-level cache.
constexpr int64_t kTransposedSide = 64;
constexpr int64_t kShortRun = 8;  // Below this, a loop along another axis beats a call per run.

using Quad = uint32_t __attribute__((vector_size(16)));

Quad LoadQuad(const uint32_t* from) {
  Quad quad;
  std::memcpy(&quad, from, sizeof(quad));
  return quad;
}

// to[2 * r] = first[r] and to[2 * r + 1] = second[r], for r below 4, as in a shuffle of two groups of channels.
void Interleave4(const uint32_t* first, const uint32_t* second, uint32_t* to) {
  const Quad pairs[] = {__builtin_shufflevector(LoadQuad(first), LoadQuad(second), 0, 4, 1, 5),
                        __builtin_shufflevector(LoadQuad(first), LoadQuad(second), 2, 6, 3, 7)};
  std::memcpy(to, pairs, sizeof(pairs));
}

// to[r * to_stride + c] = from[c * from_stride + r], for r and c below 4.
void Transpose4x4(const uint32_t* from, int64_t from_stride, uint32_t* to, int64_t to_stride) {
  const auto load = [&](int c) { return LoadQuad(from + c * from_stride); };
  const auto store = [&](int r, Quad quad) { std::memcpy(to + r * to_stride, &quad, sizeof(quad)); };
  const Quad low01 = __builtin_shufflevector(load(0), load(1), 0, 4, 1, 5);
  const Quad high01 = __builtin_shufflevector(load(0), load(1), 2, 6, 3, 7);
  const Quad low23 = __builtin_shufflevector(load(2), load(3), 0, 4, 1, 5);
  const Quad high23 = __builtin_shufflevector(load(2), load(3), 2, 6, 3, 7);
  store(0, __builtin_shufflevector(low01, low23, 0, 1, 4, 5));
  store(1, __builtin_shufflevector(low01, low23, 2, 3, 6, 7));
  store(2, __builtin_shufflevector(high01, high23, 0, 1, 4, 5));
  store(3, __builtin_shufflevector(high01, high23, 2, 3, 6, 7));
}

template <class T>
void CopyOneByOne(const T* from, T* to, Axis rows, Axis columns) {
  if (columns.length < kShortRun && rows.length > columns.length) std::swap(rows, columns);
  for (int64_t r = 0; r < rows.length; ++r) {
    const T* source = from + r * rows.from;
    T* target = to + r * rows.to;
    for (int64_t c = 0; c < columns.length; ++c) target[c * columns.to] = source[c * columns.from];
  }
}

template <class T>
void CopyTile(const std::byte* from_bytes, std::byte* to_bytes, Axis rows, Axis columns) {
  const T* from = reinterpret_cast<const T*>(from_bytes);
  T* to = reinterpret_cast<T*>(to_bytes);
  if constexpr (std::is_same_v<T, uint32_t>) {
    const bool interleaves = columns.length == 2 && columns.to == 1 && rows.from == 1 && rows.to == 2;
    for (; interleaves && rows.length >= 4; rows.length -= 4, from += 4, to += 8)
      Interleave4(from, from + columns.from, to);
  }
  if (columns.to != 1 || columns.length < 4) return CopyOneByOne(from, to, rows, columns);
  if (columns.from == 1) {
    for (int64_t r = 0; r < rows.length; ++r) std::copy_n(from + r * rows.from, columns.length, to + r * rows.to);
    return;
  }
  if (columns.from == 0) {
    for (int64_t r = 0; r < rows.length; ++r) std::fill_n(to + r * rows.to, columns.length, from[r * rows.from]);
    return;
  }
  if constexpr (std::is_same_v<T, uint32_t>) {
    const int64_t whole = columns.length / 4 * 4;
    for (; rows.from == 1 && rows.length >= 4; rows.length -= 4, from += 4, to += 4 * rows.to) {
      for (int64_t c = 0; c < whole; c += 4) Transpose4x4(from + c * columns.from, columns.from, to + c, rows.to);
      if (whole == columns.length) continue;
      CopyOneByOne(from + whole * columns.from, to + whole, {4, 1, rows.to}, {columns.length - whole, columns.from, 1});
    }
  }
  CopyOneByOne(from, to, rows, columns);
}

}  // namespace

Layout Layout::Broadcast(const Shape& shape, int rank) {
  Layout layout = Dense(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) layout.strides[axis] = 0;
  }
  layout.strides.insert(layout.strides.begin(), rank - shape.rank(), 0);
  return layout;
}

StridedCopy::StridedCopy(const Shape& block, const Layout& from, const Layout& to)
    : from_offset_(from.offset), to_offset_(to.offset) {
  if (block.size() == 0) return;
  for (int i = 0; i < block.rank(); ++i) {
    Axis axis{block[i], from.strides[i], to.strides[i]};
    if (axis.length == 1) continue;
    if (!outer_.empty() && outer_.back().from == axis.from * axis.length && outer_.back().to == axis.to * axis.length) {
      axis.length *= outer_.back().length;
      outer_.pop_back();
    }
    outer_.push_back(axis);
  }
  if (!outer_.empty()) {
    columns_ = outer_.back();
    outer_.pop_back();
  }
  tile_columns_ = std::min(columns_.length, kTileElements);
  if (!outer_.empty()) {
    auto rows = std::ranges::find(outer_, 1, &Axis::from);
    if (rows != outer_.end() && columns_.from > 1) {
      tile_columns_ = std::min(columns_.length, kTileElements / std::min(rows->length, kTransposedSide));
    } else {
      rows = outer_.end() - 1;
    }
    if (rows->length * columns_.length < 4 * kShortRun) rows = std::ranges::max_element(outer_, {}, &Axis::length);
    rows_ = *rows;
    outer_.erase(rows);
  }
  tile_rows_ = std::min(rows_.length, kTileElements / tile_columns_);
  tiles_ = CeilDiv(rows_.length, tile_rows_) * CeilDiv(columns_.length, tile_columns_);
  for (const Axis& axis : outer_) tiles_ *= axis.length;
}

std::vector<StridedCopy::Axis> StridedCopy::axes() const {
  std::vector<Axis> all = outer_;
  all.insert(all.end(), {rows_, columns_});
  std::erase_if(all, [](const Axis& axis) { return axis.length == 1; });
  return all;
}

void StridedCopy::Run(const Tensor& from, Tensor& to) const {
  const auto copy_tile = DispatchBySize(from.dtype(), []<class T>() { return &CopyTile<T>; });
  const auto width = static_cast<int64_t>(from.element_size());
  const int64_t tiles_across = CeilDiv(columns_.length, tile_columns_);
  const int64_t tiles_down = CeilDiv(rows_.length, tile_rows_);
  const double cost = static_cast<double>(tile_rows_ * tile_columns_ * width) / (columns_.from == 1 ? 8 : 4);
  ParallelFor(tiles_, cost, [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t column = tile % tiles_across * tile_columns_;
      const int64_t row = tile / tiles_across % tiles_down * tile_rows_;
      int64_t source = from_offset_ + row * rows_.from + column * columns_.from;
      int64_t target = to_offset_ + row * rows_.to + column * columns_.to;
      int64_t rest = tile / tiles_across / tiles_down;
      for (auto axis = outer_.rbegin(); rest > 0; rest /= axis++->length) {
        source += rest % axis->length * axis->from;
        target += rest % axis->length * axis->to;
      }
      copy_tile(from.bytes() + source * width, to.mutable_bytes() + target * width,
                {std::min(tile_rows_, rows_.length - row), rows_.from, rows_.to},
                {std::min(tile_columns_, columns_.length - column), columns_.from, columns_.to});
    }
  });
}

Tensor Broadcast(const Tensor& tensor, const Shape& shape) {
  if (tensor.shape() == shape) return tensor;
  Tensor result(tensor.dtype(), shape);
  StridedCopy(shape, Layout::Broadcast(tensor.shape(), shape.rank()), Layout::Dense(shape)).Run(tensor, result);
  return result;
}

StridedCopy PlanTranspose(const Shape& shape, const std::vector<int64_t>& order) {
  const std::vector<int64_t> strides = StridesOf(shape);
  Shape block;
  Layout from;
  for (int64_t axis : order) {
    block.Append(shape[axis]);
    from.strides.push_back(strides[axis]);
  }
  return {block, from, Layout::Dense(block)};
}

}  // namespace tensorctl::cpu

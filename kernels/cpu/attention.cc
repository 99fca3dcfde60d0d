// A task packs one head's keys and values, and takes blocks of its queries through both matmuls. Those go a chunk of
// keys at a time, whose panels stay in the first-level cache. Where one block is all there is, as when a token is
// generated, each chunk is packed just before its use, and no more is kept.
#include "kernels/cpu/attention.h"

#include <algorithm>

#include "kernels/cpu/scratch.h"
#include "kernels/cpu/simd/rows.h"
#include "kernels/cpu/weights.h"
#include "lib/base/parallel.h"

namespace tensorctl::cpu {
namespace {

constexpr int64_t kMostBlockRows = 4 * kTileRows;
constexpr int64_t kScoreFloats = 96 * 1024;  // They leave most of the second-level cache to the panels.
constexpr int64_t kKeysAtOnce = 4 * kMostLanes;
constexpr int64_t kLeastPartRows = 8 * kTileRows;  // To repay packing the keys and values once more.

}  // namespace

class AttentionPlan::Head {
 public:
  Head(const AttentionPlan& plan, std::span<const float* const> inputs, float* out, int64_t head)
      : plan_(plan),
        layout_(plan.layout_),
        query_(inputs[0] + layout_.query.heads.OffsetOf(head)),
        key_{Start(inputs[1], layout_.key, head), layout_.depth, layout_.keys, layout_.key.column_stride,
             layout_.key.row_stride},
        value_{Start(inputs[2], layout_.value, head), layout_.keys, layout_.value_depth, layout_.value.row_stride,
               layout_.value.column_stride},
        out_(out + layout_.out.heads.OffsetOf(head)),
        is_packed_once_(layout_.queries > plan.block_rows_),
        score_stride_(PackedColumns(layout_.keys) | kMostLanes),
        value_width_(PackedColumns(layout_.value_depth)),
        key_panels_(layout_.depth * (is_packed_once_ ? score_stride_ : kKeysAtOnce)),
        value_panels_(value_width_ * (is_packed_once_ ? layout_.keys : kKeysAtOnce)),
        scores_(plan.block_rows_ * score_stride_),
        room_(std::max(plan.before_.RoomFloats(layout_.keys), plan.after_.RoomFloats(layout_.keys))) {
    for (size_t i = 0; i < layout_.operands.size(); ++i) {
      const HeadMatrices& matrices = layout_.operands[i];
      operands_[i] = {inputs[3 + i] + matrices.heads.OffsetOf(head), matrices.row_stride, matrices.column_stride == 0};
    }
  }

  void RunBlock(int64_t first, int64_t count) {
    Score(first, count);
    Transform(plan_.before_, first, count);
    float factors[kMostBlockRows];
    ExponentiateRows(scores_.data(), score_stride_, count, layout_.keys, factors);
    // Dividing the results by the sums is the same as dividing the weights, and there are fewer of them.
    if (!plan_.after_.empty()) ScaleRows(scores_.data(), score_stride_, count, layout_.keys, factors);
    Transform(plan_.after_, first, count);
    float* const out = out_ + first * layout_.out.row_stride;
    Weigh(count, out);
    if (plan_.after_.empty()) ScaleRows(out, layout_.out.row_stride, count, layout_.value_depth, factors);
    is_packed_ = true;
  }

 private:
  static const std::byte* Start(const float* tensor, const HeadMatrices& matrices, int64_t head) {
    return reinterpret_cast<const std::byte*>(tensor + matrices.heads.OffsetOf(head));
  }

  static void ScaleRows(float* data, int64_t stride, int64_t rows, int64_t columns, const float* factors) {
    Apply(FloatFunction::kMul, {{{data, stride}, {factors, 1, true}}, data, stride, rows, columns});
  }

  std::span<const float* const> Rows(const float* first, int64_t stride, int64_t count) {
    for (int64_t i = 0; i < count; ++i) rows_[i] = first + i * stride;
    return {rows_, static_cast<size_t>(count)};
  }

  void Score(int64_t first, int64_t count) {
    const auto rows = Rows(query_ + first * layout_.query.row_stride, layout_.query.row_stride, count);
    const Segment whole{0, layout_.depth};
    for (int64_t key = 0; key < layout_.keys; key += kKeysAtOnce) {
      const int64_t keys = std::min(kKeysAtOnce, layout_.keys - key);
      float* const panels = key_panels_.data() + (is_packed_once_ ? key * layout_.depth : 0);
      if (!is_packed_) PackPanels(key_.Block(0, layout_.depth, key, keys), panels);
      MultiplyTiles({rows, {&whole, 1}, panels, layout_.depth, keys, {scores_.data() + key, score_stride_}});
    }
  }

  void Transform(const BlockProgram& program, int64_t first, int64_t count) const {
    if (program.empty()) return;
    FloatOperand inputs[BlockProgram::kMostValues];
    inputs[0] = {scores_.data(), score_stride_};
    for (size_t i = 0; i < layout_.operands.size(); ++i) {
      inputs[1 + i] = operands_[i];
      inputs[1 + i].data += first * operands_[i].row_stride;
    }
    program.Run({inputs, 1 + layout_.operands.size()}, {scores_.data(), score_stride_, count, layout_.keys},
                room_.data());
  }

  void Weigh(int64_t count, float* out) {
    const auto rows = Rows(scores_.data(), score_stride_, count);
    const int64_t chunk = is_packed_once_ ? 4 * kKeysAtOnce : kKeysAtOnce;
    for (int64_t key = 0; key < layout_.keys; key += chunk) {
      const Segment keys{key, std::min(chunk, layout_.keys - key)};
      float* const panels = value_panels_.data() + (is_packed_once_ ? key * value_width_ : 0);
      if (!is_packed_) PackPanels(value_.Block(key, keys.length, 0, layout_.value_depth), panels);
      MultiplyTiles(
          {rows, {&keys, 1}, panels, keys.length, layout_.value_depth, {out, layout_.out.row_stride}, key > 0});
    }
  }

  const AttentionPlan& plan_;
  const AttentionLayout& layout_;
  const float* query_;
  MatrixView key_;  // Transposed.
  MatrixView value_;
  float* out_;
  bool is_packed_once_;
  bool is_packed_ = false;
  int64_t score_stride_;  // An odd number of cache lines, which keeps the rows off one cache set.
  int64_t value_width_;
  Scratch key_panels_;
  Scratch value_panels_;
  Scratch scores_;
  Scratch room_;
  FloatOperand operands_[BlockProgram::kMostValues];
  const float* rows_[kMostBlockRows];
};

AttentionPlan::AttentionPlan(AttentionLayout layout)
    : layout_(std::move(layout)),
      before_(layout_.before, 1 + static_cast<int>(layout_.operands.size())),
      after_(layout_.after, 1 + static_cast<int>(layout_.operands.size())),
      block_rows_(std::clamp<int64_t>(kScoreFloats / layout_.keys / kTileRows * kTileRows, kTileRows, kMostBlockRows)) {
  // A few tasks for each thread even out their speeds.
  const int64_t wanted = ThreadCount() == 1 ? 1 : CeilDiv(int64_t{4} * ThreadCount(), layout_.heads);
  parts_ = std::clamp<int64_t>(layout_.queries / kLeastPartRows, 1, wanted);
}

void AttentionPlan::Run(std::span<const float* const> inputs, float* out) const {
  const int64_t tasks = layout_.heads * parts_;
  const int64_t blocks = CeilDiv(layout_.queries, block_rows_);
  const auto packing = static_cast<double>(layout_.keys * (layout_.depth + layout_.value_depth)) / 2;
  ParallelFor(tasks, 300 + packing + layout_.flops() / static_cast<double>(24 * tasks),
              [&](int64_t begin, int64_t end) {
                for (int64_t task = begin; task < end; ++task) {
                  Head head(*this, inputs, out, task / parts_);
                  const int64_t part = task % parts_;
                  for (int64_t block = blocks * part / parts_; block < blocks * (part + 1) / parts_; ++block)
                    head.RunBlock(block * block_rows_, std::min(block_rows_, layout_.queries - block * block_rows_));
                }
              });
}

}  // namespace tensorctl::cpu

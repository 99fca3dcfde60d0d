// out = after(softmax(before(query * key^T))) * value, for a batch of heads. The scores exist only a few rows at a
// time, and every tensor is used where it lies, so no head is transposed into place.
#pragma once

#include <span>
#include <vector>

#include "kernels/common/strided_view.h"
#include "kernels/cpu/block_program.h"

namespace tensorctl::cpu {

// A matrix for each head, somewhere in a tensor.
struct HeadMatrices {
  StridedView heads;  // Where each one starts.
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

struct AttentionLayout {
  int64_t heads = 1;  // Of the whole batch.
  int64_t queries = 1;
  int64_t keys = 1;
  int64_t depth = 1;
  int64_t value_depth = 1;
  HeadMatrices query;  // [queries, depth], with adjoining columns.
  HeadMatrices key;    // [keys, depth]
  HeadMatrices value;  // [keys, value_depth]
  HeadMatrices out;    // [queries, value_depth], with adjoining columns.
  // Scales, masks and biases, as [queries, keys]. Their columns adjoin or are all one.
  std::vector<HeadMatrices> operands;
  // The inputs of each are the scores and then the operands. Either may be empty.
  FloatProgram before;
  FloatProgram after;

  double flops() const {
    return 2.0 * static_cast<double>(heads * queries) * static_cast<double>(keys * (depth + value_depth));
  }
};

class AttentionPlan {
 public:
  explicit AttentionPlan(AttentionLayout layout);

  // The inputs are the query, the key, the value and the operands.
  void Run(std::span<const float* const> inputs, float* out) const;

 private:
  class Head;

  AttentionLayout layout_;
  BlockProgram before_;
  BlockProgram after_;
  int64_t block_rows_;
  int64_t parts_;  // Of each head's queries.
};

}  // namespace tensorctl::cpu

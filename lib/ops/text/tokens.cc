#include "lib/ops/text/tokens.h"

#include "lib/base/cast.h"

namespace tensorctl {

void TokenRows::Add(std::string text, size_t begin, size_t end) {
  texts.push_back(std::move(text));
  begins.push_back(static_cast<int64_t>(begin));
  ends.push_back(static_cast<int64_t>(end));
}

void TokenRows::AddPart(std::string_view input, std::string_view token) {
  const size_t begin = token.data() - input.data();
  Add(std::string(token), begin, begin + token.size());
}

void InferRaggedOutputs(InferContext& c, int splits_output, int64_t rows) {
  for (int i = 0; i < c.num_outputs(); ++i) c.set_shape(i, {i == splits_output ? AddDims(rows, 1) : kUnknownDim});
}

int64_t RowsOfSplits(const InferContext& c, int i) {
  const int64_t splits = c.ShapeOfRank(i, 1)[0];
  Require(splits != 0, "{} is empty", c.InputName(i));
  return splits == kUnknownDim ? kUnknownDim : splits - 1;
}

void SetIntegers(RunContext& r, int i, std::vector<int64_t> values) {
  const Tensor wide = Tensor::Vector(std::move(values));
  CastElements(wide, r.Allocate(i, wide.shape()));
}

}  // namespace tensorctl

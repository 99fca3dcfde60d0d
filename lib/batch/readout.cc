#include "lib/batch/readout.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "lib/base/cast.h"
#include "lib/base/warnings.h"

namespace tensorctl {
namespace {

void RequireFloats(std::string_view flag, const Tensor& rows, int rank, std::string_view needed) {
  Require((kFloats | kHalves).contains(rows.dtype()) && rows.rank() > rank, "{} needs {}, but the result is {} {}",
          flag, needed, rows.dtype(), rows.shape().Slice(1));
}

Tensor Pooled(const Tensor& rows, const Tensor& mask, bool takes_first) {
  RequireFloats("--pool", rows, 2, "a vector of floats for each token");
  const int64_t length = rows.dim(-2);
  const int64_t width = rows.dim(-1);
  const int64_t count = rows.shape().size(0, rows.rank() - 2);
  Require(!mask || mask.size() == count * length,
          "--pool needs a vector for each place of the mask, but the result is {}", rows.shape().Slice(1));
  const Tensor tokens = Cast(rows, DType::kFloat32);
  const Tensor is_token = mask ? Cast(mask, DType::kBool) : Tensor();
  Tensor pooled = Tensor::Zeros(DType::kFloat64, rows.shape().Slice(0, -2) + Shape{width});
  for (int64_t i = 0; i < count; ++i) {
    double* sums = pooled.mutable_data<double>() + i * width;
    int64_t taken = 0;
    for (int64_t t = i * length; t < (i + 1) * length && !(takes_first && taken > 0); ++t) {
      if (is_token && !is_token.data<bool>()[t]) continue;
      std::transform(sums, sums + width, tokens.data<float>() + t * width, sums, std::plus());
      ++taken;
    }
    Require(taken > 0, "--pool needs a token, but there is none that the mask leaves");
    for (int64_t k = 0; k < width; ++k) sums[k] /= static_cast<double>(taken);
  }
  return Cast(pooled, rows.dtype());
}

Tensor Probabilities(const Tensor& rows) {
  RequireFloats("--softmax", rows, 1, "a vector of floats");
  const int64_t classes = rows.dim(-1);
  Require(classes > 1, "--softmax needs two scores or more, but the result is {}", rows.shape().Slice(1));
  Tensor wide(DType::kFloat64, rows.shape());
  CastElements(rows, wide);
  for (int64_t first = 0; first < wide.size(); first += classes) {
    const std::span<double> scores = wide.mutable_values<double>().subspan(first, classes);
    const auto [least, most] = std::ranges::minmax(scores);
    if (first == 0 && least >= 0 && std::abs(std::accumulate(scores.begin(), scores.end(), -1.0)) < 1e-6)
      WarnOnce("the scores add up to 1 already, so --softmax may be a second one");
    for (double& score : scores) score = std::exp(score - most);
    const double sum = std::accumulate(scores.begin(), scores.end(), 0.0);
    for (double& score : scores) score /= sum;
  }
  return Cast(wide, rows.dtype());
}

std::vector<Tensor> TopClasses(const Tensor& rows, const Readout& readout, bool keeps_axes) {
  Require((kReals | kHalves | kQuantized).contains(rows.dtype()) && rows.rank() > 1,
          "--top-k needs a vector of scores, but the result is {} {}", rows.dtype(), rows.shape().Slice(1));
  const int64_t classes = rows.dim(-1);
  Require(readout.labels.empty() || std::ssize(readout.labels) == classes, "there are {} scores, but {} has {} lines",
          classes, readout.are_labels_packed ? "the model's own list of labels" : "--labels", readout.labels.size());
  const int64_t kept = std::min(readout.top_count, classes);
  const int64_t vectors = rows.shape().size(0, rows.rank() - 1);
  const Shape shape = rows.shape().Slice(0, vectors == rows.dim(0) && !keeps_axes ? 1 : -1) + Shape{kept};
  const Tensor wide = Cast(rows, DType::kFloat64);
  Tensor names(readout.labels.empty() ? DType::kInt64 : DType::kString, shape);
  Tensor best(rows.dtype(), shape);
  std::vector<int64_t> order(classes);
  for (int64_t v = 0; v < vectors; ++v) {
    const auto rank = [scores = wide.data<double>() + v * classes](int64_t i) {
      return std::pair(std::isnan(scores[i]) ? HUGE_VAL : -scores[i], i);
    };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + kept, {}, rank);
    for (int64_t i = 0; i < kept; ++i) {
      CopyElements(rows, v * classes + order[i], best, v * kept + i, 1);
      if (readout.labels.empty()) names.mutable_data<int64_t>()[v * kept + i] = order[i];
      if (!readout.labels.empty()) names.mutable_data<std::string>()[v * kept + i] = readout.labels[order[i]];
    }
  }
  return {names, best};
}

}  // namespace

std::vector<std::string> Readout::Names(std::vector<std::string> output_names) const {
  if (top_count == 0) return output_names;
  return {labels.empty() ? "classes" : "labels", "scores"};
}

std::vector<Tensor> Readout::Apply(const Tensor& rows, const Tensor& mask, bool keeps_axes) const {
  Tensor result = rows.Aligned();
  if (pooling != kNone) result = Pooled(result, mask, pooling == kFirst);
  if (softmax) result = Probabilities(result);
  return top_count > 0 ? TopClasses(result, *this, keeps_axes) : std::vector{result};
}

}  // namespace tensorctl

// Softmax cross-entropy, with which evaluation graphs end.
#include <cmath>

#include "kernels/cpu/strided_copy.h"
#include "lib/ops/array/indices.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

bool HasClassLabels(const NodeContext& c) { return kIndexTypes.contains(c.dtype(1)); }

void InferCrossEntropy(InferContext& c) {
  Shape shape = HasClassLabels(c) ? c.ShapeOfRank(0, 2) : BroadcastShapes(c.shape(0), c.shape(1));
  if (HasClassLabels(c))
    shape.Set(0, MergeDims(shape[0], c.ShapeOfRank(1, 1)[0], "the batch sizes of features and labels"));
  Require(!HasClassLabels(c) || shape[1] != 0, "features has no classes");
  Require(Compatible(shape, Shape::OfRank(2)), "features and labels broadcast to {}, but must make a matrix", shape);
  c.set_shape(0, {shape[0]});
  c.set_shape(1, {shape[0], shape[1]});
}

Kernel CrossEntropyCpu(const PrepareContext& c) {
  return [has_classes = HasClassLabels(c), shape = c.output(1).shape](RunContext& r) {
    const int64_t width = shape[1];
    const Tensor features = cpu::Broadcast(r.input(0), shape);
    const Tensor labels = has_classes ? Tensor() : cpu::Broadcast(r.input(1), shape);
    const std::vector<int64_t> classes =
        has_classes ? CheckedIndices(r.input(1), width, "labels") : std::vector<int64_t>();
    Dispatch<kFloats>(features.dtype(), [&]<class T>() {
      T* gradient = r.output(1).mutable_data<T>();
      for (int64_t row = 0; row < shape[0]; ++row) {
        const std::span<const T> logits = features.values<T>().subspan(row * width, width);
        const T greatest = logits.empty() ? 0 : std::ranges::max(logits);
        double sum = 0;
        for (T logit : logits) sum += std::exp(logit - greatest);
        const double log_sum = std::log(sum);
        double loss = 0;
        for (int64_t i = 0; i < width; ++i) {
          const T label = has_classes ? static_cast<T>(i == classes[row]) : labels.data<T>()[row * width + i];
          if (!has_classes || label != 0) loss += label * (log_sum - (logits[i] - greatest));
          *gradient++ = static_cast<T>(std::exp(logits[i] - greatest) / sum - label);
        }
        r.output(0).mutable_data<T>()[row] = static_cast<T>(loss);
      }
    });
  };
}

constexpr OpDef kOps[] = {
    {"SoftmaxCrossEntropyWithLogits", "features: T; labels: T", "loss: T; backprop: T", "T: {floats}",
     InferCrossEntropy, CrossEntropyCpu, kWidensHalves},
    {"SparseSoftmaxCrossEntropyWithLogits", "features: T; labels: Tlabels", "loss: T; backprop: T",
     "T: {floats}; Tlabels: {index} = int64", InferCrossEntropy, CrossEntropyCpu, kWidensHalves},
};

}  // namespace

std::span<const OpDef> CrossEntropyOps() { return kOps; }

}  // namespace tensorctl

// Softmax cross-entropy, with which evaluation graphs end.
#include <cmath>

#include "kernels/cpu/simd/rows.h"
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

void WriteSoftmax(const float* logits, int64_t count, float* logarithms, float* chances) {
  cpu::SoftmaxRow(logits, logarithms, count, true);
  cpu::SoftmaxRow(logits, chances, count, false);
}

void WriteSoftmax(const double* logits, int64_t count, double* logarithms, double* chances) {
  const double greatest = count == 0 ? 0 : *std::max_element(logits, logits + count);
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += chances[i] = std::exp(logits[i] - greatest);
  const double log_sum = std::log(sum);
  for (int64_t i = 0; i < count; ++i) {
    logarithms[i] = logits[i] - greatest - log_sum;
    chances[i] /= sum;
  }
}

Kernel CrossEntropyCpu(const PrepareContext& c) {
  return [has_classes = HasClassLabels(c), shape = c.output(1).shape](RunContext& r) {
    const int64_t width = shape[1];
    const Tensor features = cpu::Broadcast(r.input(0), shape);
    const Tensor labels = has_classes ? Tensor() : cpu::Broadcast(r.input(1), shape);
    const std::vector<int64_t> classes =
        has_classes ? CheckedIndices(r.input(1), width, "labels") : std::vector<int64_t>();
    Dispatch<kFloats>(features.dtype(), [&]<class T>() {
      T* const losses = r.output(0).mutable_data<T>();
      T* const gradients = r.output(1).mutable_data<T>();
      ParallelFor(shape[0], 50 + 6 * static_cast<double>(width), [&](int64_t begin, int64_t end) {
        std::vector<T> logarithms(width);
        for (int64_t row = begin; row < end; ++row) {
          T* const gradient = gradients + row * width;
          WriteSoftmax(features.data<T>() + row * width, width, logarithms.data(), gradient);
          double loss = 0;
          const auto count = [&](int64_t i, T label) {
            loss -= label * static_cast<double>(logarithms[i]);
            gradient[i] -= label;
          };
          if (has_classes) count(classes[row], 1);
          for (int64_t i = 0; !has_classes && i < width; ++i) count(i, labels.data<T>()[row * width + i]);
          losses[row] = static_cast<T>(loss);
        }
      });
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

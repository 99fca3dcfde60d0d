#include "lib/ops/core/context.h"

#include <algorithm>

#include "lib/ops/core/evaluate.h"
#include "lib/ops/core/signature.h"

namespace tensorctl {

ArgRange NodeContext::InputsNamed(std::string_view name) const {
  return *FindArg(SignatureOf(op()).inputs, attrs(), name);
}

ArgRange NodeContext::OutputsNamed(std::string_view name) const {
  return *FindArg(SignatureOf(op()).outputs, attrs(), name);
}

std::string NodeContext::InputName(int i) const { return ArgName(SignatureOf(op()).inputs, attrs(), i); }

const Tensor* NodeContext::AskValue(int i) const {
  if (input(i).value) return &input(i).value;
  if (state_.run_values.empty()) {
    state_.lacked_value = true;
    return nullptr;
  }
  if (std::ranges::find(state_.asked_inputs, i) == state_.asked_inputs.end()) state_.asked_inputs.push_back(i);
  return &state_.run_values[i];
}

Shape InferContext::ShapeOfRank(int i, int rank) const {
  if (!shape(i).has_rank()) return Shape::OfRank(rank);
  return ShapeOfRankBetween(i, rank, rank);
}

const Shape& InferContext::ShapeOfRankBetween(int i, int least, int most) const {
  const Shape& found = shape(i);
  if (!found.has_rank() || (least <= found.rank() && found.rank() <= most)) return found;
  if (most == 0) Fail("{} has shape {}, but must be a scalar", InputName(i), found);
  if (least == most) Fail("{} has shape {}, but must have rank {}", InputName(i), found, least);
  if (most == kMaxRank) Fail("{} has shape {}, but must have rank {} or more", InputName(i), found, least);
  Fail("{} has shape {}, but must have rank {} to {}", InputName(i), found, least, most);
}

Shape InferContext::MergedShape(int first, int count) const {
  Shape merged = Shape::Unknown();
  for (int i = first; i < first + count; ++i) {
    if (!Compatible(merged, shape(i))) {
      int other = first;
      while (Compatible(shape(other), shape(i))) ++other;
      Fail("{} has shape {} and {} has {}, but they must be the same", InputName(other), shape(other), InputName(i),
           shape(i));
    }
    merged = MergeShapes(merged, shape(i), "shapes");
  }
  return merged;
}

std::optional<int64_t> InferContext::Int(int i) const {
  if (shape(i).is_known() && shape(i).size() != 1) {
    Fail("{} has shape {}, but must be a single value", InputName(i), shape(i));
  }
  const Tensor* tensor = value(i);
  return tensor != nullptr ? std::optional(tensor->ToInt()) : std::nullopt;
}

std::optional<std::vector<int64_t>> InferContext::Ints(int i) const {
  const Tensor* tensor = value(i);
  return tensor != nullptr ? std::optional(tensor->ToInts()) : std::nullopt;
}

std::optional<PartialInts> InferContext::Elements(int i) const {
  if (const auto ints = Ints(i)) return PartialInts(ints->begin(), ints->end());
  return input(i).KnownElements();
}

Shape InferContext::ShapeFromValue(int i) const {
  ShapeOfRankBetween(i, 0, 1);
  const std::optional<PartialInts> elements = Elements(i);
  if (!elements) return Shape::Unknown();
  Shape result = Shape::OfRank(std::ssize(*elements));
  for (int axis = 0; axis < result.rank(); ++axis) {
    const std::optional<int64_t>& dim = (*elements)[axis];
    if (dim && *dim < 0) Fail("{} holds {}, but a dimension cannot be negative", InputName(i), *dim);
    result.Set(axis, dim.value_or(kUnknownDim));
  }
  return result;
}

const Tensor& PrepareContext::value(int i) const {
  const Tensor* tensor = AskValue(i);
  if (tensor == nullptr) throw ValueNotKnownYet();
  return *tensor;
}

Tensor RunContext::Take(int i) {
  Tensor& slot = slots_[inputs_[i].slot];
  return inputs_[i].is_last_use ? std::move(slot) : slot;
}

// Later nodes were prepared for the inferred shape, so another must never get past here.
void RunContext::CheckOutput(int i, DType dtype, const Shape& shape) const {
  const TensorInfo& info = output_infos_[i];
  Require(dtype == info.dtype && Compatible(shape, info.shape), "output {} is {} {}, but the graph says {} {}", i,
          dtype, shape, info.dtype, info.shape);
}

Tensor& RunContext::Allocate(int i, Shape shape) {
  CheckOutput(i, output_infos_[i].dtype, shape);
  if (!outputs_[i] || !outputs_[i].borrowed()) outputs_[i] = Tensor(output_infos_[i].dtype, std::move(shape));
  return outputs_[i];
}

void RunContext::set_output(int i, Tensor tensor) {
  CheckOutput(i, tensor.dtype(), tensor.shape());
  if (outputs_[i] && outputs_[i].borrowed()) {
    CopyElements(tensor, 0, outputs_[i], 0, tensor.size());
  } else {
    outputs_[i] = tensor.borrowed() ? tensor.Clone() : std::move(tensor);
  }
}

void InferSameShape(InferContext& c) { c.set_shape(0, c.shape(0)); }

void InferBroadcast(InferContext& c) {
  Shape shape = c.shape(0);
  for (int i = 1; i < c.num_inputs(); ++i) shape = BroadcastShapes(shape, c.shape(i));
  c.set_shape(0, std::move(shape));
}

void InferScalars(InferContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.set_shape(i, Shape());
}

void InferNothing(InferContext& /*c*/) {}

}  // namespace tensorctl

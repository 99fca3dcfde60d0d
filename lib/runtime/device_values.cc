#include "lib/runtime/device_values.h"

#include <algorithm>

#include "lib/gpu/gpu.h"
#include "lib/ops/handles.h"
#include "lib/ops/state/tensor_list.h"

namespace tensorctl {
namespace {

// A list of lists, or a tensor of several, is made by a node that was given copies.
const TensorList* OnlyList(const Tensor& tensor) {
  if (tensor.dtype() != DType::kVariant || tensor.size() != 1) return nullptr;
  return dynamic_cast<const TensorList*>(tensor.scalar<Handle>().get());
}

bool IsInDeviceMemory(const Tensor& tensor) { return tensor && tensor.memory() == Memory::kDevice; }

}  // namespace

bool HandsOn(const Flow& flow, const FlowNode& node, size_t input) {
  if (node.is_broken) return false;
  if (node.Is(OpRole::kLoop, OpRole::kMerge, ops::kIdentityN)) return true;
  if (node.Is(OpRole::kBranch)) return input > 0;
  if (node.Is(ops::kTensorListSetItem, ops::kTensorListPushBack))
    return input == 0 || flow.info(node.inputs[input]).dtype == DType::kFloat32;
  return input == 0 && (node.op->has(kView) || node.Is(OpRole::kSwitch, ops::kRow, ops::kTensorListFromTensor,
                                                       ops::kTensorListGetItem, ops::kTensorListLength));
}

bool IsOnDevice(const Tensor& tensor) {
  const TensorList* list = tensor ? OnlyList(tensor) : nullptr;
  return list != nullptr ? std::ranges::any_of(list->elements, IsInDeviceMemory) : IsInDeviceMemory(tensor);
}

Tensor OnHost(Gpu& gpu, const Tensor& tensor) {
  if (!IsOnDevice(tensor)) return tensor;
  if (IsInDeviceMemory(tensor)) return gpu.tensors().Download(tensor);
  TensorList list = *OnlyList(tensor);
  for (Tensor& element : list.elements) element = OnHost(gpu, element);
  return HandleOf(std::move(list)).Reshaped(tensor.shape());
}

Tensor StackOnDevice(Gpu& gpu, const Tensor& list, const TensorInfo& result) {
  const TensorList* given = OnlyList(list);
  if (given == nullptr || given->elements.empty() || list.rank() > 0) return {};
  const std::vector<Tensor>& elements = given->elements;
  const auto fits = [&](const Tensor& element) {
    return IsInDeviceMemory(element) && element.dtype() == result.dtype && element.shape() == result.shape.Slice(1);
  };
  if (!std::ranges::all_of(elements, fits) || !Compatible(result.shape[0], std::ssize(elements))) return {};
  return gpu.tensors().Stack(elements);
}

}  // namespace tensorctl

#include "lib/gpu/device_tensors.h"

#include <bit>
#include <utility>

namespace tensorctl {
namespace {

// Within a quarter of the size, so that tensors which grow by steps still find memory to use again.
size_t CapacityFor(size_t bytes) {
  const size_t step = std::max(std::bit_floor(bytes) / 4, gpu::kAlignment);
  return std::max<size_t>((bytes + step - 1) / step, 1) * step;
}

Tensor AsBytes(const Tensor& tensor) {
  return tensor.Reinterpreted(DType::kUInt8, {static_cast<int64_t>(tensor.byte_size())});
}

}  // namespace

Tensor DeviceTensors::Make(DType dtype, const Shape& shape) {
  const size_t bytes = shape.size() * SizeOf(dtype);
  const size_t capacity = CapacityFor(bytes);
  std::unique_lock lock(mutex_);
  auto idle = idle_.extract(capacity);
  if (!idle) idle = stale_.extract(capacity);
  gpu::Allocation memory = idle ? std::move(idle.mapped()) : backend_.Allocate(capacity);
  const std::byte* address = memory.get();
  held_[address] = {std::move(memory), bytes};
  lock.unlock();
  const std::shared_ptr<const void> owner(address, [this, capacity](const std::byte* ended) {
    const std::lock_guard lock(mutex_);
    idle_.emplace(capacity, std::move(held_.extract(ended).mapped().memory));
  });
  return Tensor::View(dtype, shape, address, owner, Memory::kDevice);
}

Tensor DeviceTensors::Upload(const Tensor& tensor) {
  Tensor copy = Make(tensor.dtype(), tensor.shape());
  backend_.TransferNow(gpu::Direction::kToDevice, tensor.bytes(), copy.mutable_bytes(), tensor.byte_size());
  const std::lock_guard lock(mutex_);
  held_.at(copy.bytes()).host_copy = AsBytes(tensor.Owned());
  return copy;
}

Tensor DeviceTensors::Download(const Tensor& tensor) {
  if (tensor.size() == 0) return {tensor.dtype(), tensor.shape()};
  std::unique_lock lock(mutex_);
  auto& [start, held] = *std::prev(held_.upper_bound(tensor.bytes()));
  Tensor whole = held.host_copy;
  if (!whole) {
    lock.unlock();
    whole = Tensor(DType::kUInt8, {static_cast<int64_t>(held.bytes)});
    backend_.TransferNow(gpu::Direction::kToHost, start, whole.mutable_bytes(), whole.byte_size());
    lock.lock();
    held.host_copy = whole;
  }
  return whole.Part(tensor.bytes() - start, {static_cast<int64_t>(tensor.byte_size())})
      .Reinterpreted(tensor.dtype(), tensor.shape());
}

Tensor DeviceTensors::Stack(std::span<const Tensor> elements) {
  Tensor stack = Make(elements[0].dtype(), Shape{std::ssize(elements)} + elements[0].shape());
  const size_t bytes = elements[0].byte_size();
  backend_.WithStream([&](gpu::Stream& stream) {
    for (size_t i = 0; i < elements.size(); ++i)
      stream.Transfer(gpu::Direction::kWithinDevice, elements[i].bytes(), stack.mutable_bytes() + i * bytes, bytes);
  });
  return stack;
}

void DeviceTensors::Trim() {
  const std::lock_guard lock(mutex_);
  stale_ = std::exchange(idle_, {});
}

}  // namespace tensorctl

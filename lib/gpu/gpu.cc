#include "lib/gpu/gpu.h"

#include <bit>
#include <climits>

#include "kernels/cuda/cuda.h"
#include "kernels/gpu/emulator.h"
#include "lib/base/pages.h"
#include "lib/base/text.h"

namespace tensorctl {
namespace {

gpu::Backend& OpenBackend(std::string_view device) {
  if (device == "emulated") return gpu::Emulator();
  const int64_t card = device == "cuda"              ? 0
                       : device.starts_with("cuda:") ? ParseInteger(device.substr(5)).value_or(-1)
                                                     : -1;
  if (card < 0) Fail(ErrorKind::kUsage, "there is no device \"{}\"; the devices are cpu and cuda[:N]", device);
  return cuda::Open(static_cast<int>(std::min<int64_t>(card, INT_MAX)));
}

gpu::Precision ParsePrecision(std::string_view name) {
  if (name == "tf32") return gpu::Precision::kTensorFloat32;
  if (name == "fp16") return gpu::Precision::kFloat16;
  if (name != "fp32") Fail(ErrorKind::kUsage, "there is no precision \"{}\"; they are fp32, tf32 and fp16", name);
  return gpu::Precision::kFloat32;
}

}  // namespace

Gpu::Gpu(std::string_view device, std::string_view precision)
    : precision_(ParsePrecision(precision)), backend_(OpenBackend(device)) {}

gpu::Allocation Gpu::Upload(const Tensor& tensor) const {
  gpu::Allocation memory = backend_.Allocate(tensor.byte_size());
  backend_.TransferNow(gpu::Direction::kToDevice, tensor.bytes(), memory.get(), tensor.byte_size());
  return memory;
}

gpu::Allocation Gpu::Resident(const Tensor& source, std::string form, FunctionRef<Tensor()> make) {
  const std::tuple<const void*, size_t, std::string> key(source.bytes(), source.byte_size(), std::move(form));
  std::unique_lock lock(mutex_);
  if (gpu::Allocation memory = residents_[key].lock()) return memory;
  lock.unlock();  // `make` may run a parallel loop.
  // It holds the source, so that the address in the key cannot come to mean another tensor.
  const auto held = std::make_shared<std::pair<Tensor, gpu::Allocation>>(source, Upload(make()));
  if (source.memory() == Memory::kMappedFile) ReleaseMappedPages(source.bytes(), source.byte_size());
  gpu::Allocation memory(held, held->second.get());
  lock.lock();
  if (std::has_single_bit(residents_.size()))
    std::erase_if(residents_, [](const auto& entry) { return entry.second.expired(); });
  residents_[key] = memory;
  return memory;
}

gpu::Allocation Gpu::Zeros(size_t bytes) {
  const std::lock_guard lock(mutex_);
  gpu::Allocation memory = zeros_.lock();
  if (memory && bytes <= zero_bytes_) return memory;
  // Earlier plans keep the smaller ones, which together are less than this.
  const size_t capacity = std::bit_ceil(std::max(bytes, sizeof(gpu::WidestUnit)));
  memory = backend_.Allocate(capacity);
  backend_.WithStream([&](gpu::Stream& stream) {
    stream.Enqueue(gpu::Copy{.count = static_cast<int>(capacity / sizeof(gpu::WidestUnit)),
                             .unit = sizeof(gpu::WidestUnit),
                             .block = {1},
                             .target = {0, {1}},
                             .to = memory.get()});
  });
  zeros_ = memory;
  zero_bytes_ = capacity;
  return memory;
}

}  // namespace tensorctl

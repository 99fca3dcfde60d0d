// Tensors in Memory::kDevice, which outlive the run of kernels that made them. Threads may share the pool, and it must
// outlive its tensors.
#pragma once

#include <map>
#include <mutex>
#include <span>

#include "kernels/gpu/backend.h"
#include "lib/base/tensor.h"

namespace tensorctl {

class DeviceTensors {
 public:
  explicit DeviceTensors(gpu::Backend& backend) : backend_(backend) {}

  // Uninitialized. Its memory is used again once it and its views have ended, since allocating stalls the device.
  Tensor Make(DType dtype, const Shape& shape);

  // A tensor crosses once, however often it or a part of it is asked for.
  Tensor Upload(const Tensor& tensor);
  Tensor Download(const Tensor& tensor);

  // Of some that have one dtype and shape.
  Tensor Stack(std::span<const Tensor> elements);

  // Frees the memory that no tensor has had since the last call.
  void Trim();

 private:
  struct Held {
    gpu::Allocation memory;
    size_t bytes;
    Tensor host_copy;  // Of all the bytes, if there is one yet.
  };

  gpu::Backend& backend_;
  std::mutex mutex_;
  std::map<const std::byte*, Held> held_;
  std::multimap<size_t, gpu::Allocation> idle_;  // By capacity.
  std::multimap<size_t, gpu::Allocation> stale_;
};

}  // namespace tensorctl

// A session's use of one GPU: which, at what precision, and the weights that are on it. Threads may share it.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <tuple>

#include "kernels/gpu/backend.h"
#include "lib/base/tensor.h"

namespace tensorctl {

class Gpu {
 public:
  // Takes "cuda", "cuda:N" or "emulated", and "fp32", "tf32" or "fp16". What this build or machine lacks is
  // refused as unsupported.
  Gpu(std::string_view device, std::string_view precision);

  gpu::Backend& backend() const { return backend_; }
  gpu::Precision precision() const { return precision_; }

  gpu::Allocation Upload(const Tensor& tensor) const;
  // Uploads what `make` makes of the constant `source`, unless that form of it is still there for some plan.
  gpu::Allocation Resident(const Tensor& source, std::string form, FunctionRef<Tensor()> make);

  std::atomic<bool> is_used = false;  // Whether some plan has work for it.

 private:
  gpu::Precision precision_;
  gpu::Backend& backend_;
  std::mutex mutex_;
  std::map<std::tuple<const void*, size_t, std::string>, std::weak_ptr<std::byte>> residents_;
};

}  // namespace tensorctl

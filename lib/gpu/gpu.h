// A session's use of one GPU: which, at what precision, and the weights that are on it. Threads may share it.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <tuple>

#include "lib/gpu/device_tensors.h"

namespace tensorctl {

class Gpu {
 public:
  // Takes "cuda", "cuda:N" or "emulated", and "fp32", "tf32" or "fp16". What this build or machine lacks is
  // refused as unsupported.
  Gpu(std::string_view device, std::string_view precision);

  gpu::Backend& backend() const { return backend_; }
  gpu::Precision precision() const { return precision_; }

  DeviceTensors& tensors() { return tensors_; }

  gpu::Allocation Upload(const Tensor& tensor) const;
  // Uploads what `make` makes of the constant `source`, unless that form of it is still there for some plan.
  gpu::Allocation Resident(const Tensor& source, std::string form, FunctionRef<Tensor()> make);
  // At least that many bytes of zeros, which all callers share, so none may write to them.
  gpu::Allocation Zeros(size_t bytes);

  std::atomic<bool> is_used = false;           // Whether some plan has work for it.
  bool keeps_nans = false;                     // No ReLU is left to a library, which would make 0 of a NaN.
  bool separates_tensors = false;              // Each has an allocation of its own, so that a checker sees overruns.
  std::atomic<bool> times_algorithms = false;  // Once set, each segment times its algorithms, once.

 private:
  gpu::Precision precision_;
  gpu::Backend& backend_;
  DeviceTensors tensors_{backend_};
  std::mutex mutex_;
  std::weak_ptr<std::byte> zeros_;
  size_t zero_bytes_ = 0;
  std::map<std::tuple<const void*, size_t, std::string>, std::weak_ptr<std::byte>> residents_;
};

}  // namespace tensorctl

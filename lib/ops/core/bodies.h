// How If, Case and While reach the graphs inside them. lib/analysis and lib/runtime implement it.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "lib/ops/core/environment.h"
#include "lib/ops/core/tensor_info.h"

namespace tensorctl {

// A body that is ready to run. Threads may share it.
class Callable {
 public:
  virtual ~Callable() = default;

  // Moves from `arguments`, which may be the same span as `results`.
  virtual void Call(std::span<Tensor> arguments, std::span<Tensor> results, Resources& resources) const = 0;
  // Replaces `values` by its results for them, for as long as `goes_on` says so of the condition's result. Both come
  // from the same Bodies.
  virtual void Repeat(const Callable& condition, std::span<Tensor> values, Resources& resources,
                      FunctionRef<bool(const Tensor&)> goes_on) const = 0;
};

// Numbered in the order of the op's function attributes.
class Bodies {
 public:
  virtual ~Bodies() = default;

  virtual int count() const = 0;
  virtual std::vector<TensorInfo> Infer(int body, std::span<const TensorInfo> arguments) const = 0;
  // Whether result `position` is simply argument `position`.
  virtual bool PassesThrough(int body, int position) const = 0;
  // The callable serves all arguments that `arguments` describes.
  virtual std::shared_ptr<const Callable> Compile(int body, std::span<const TensorInfo> arguments) const = 0;
};

}  // namespace tensorctl

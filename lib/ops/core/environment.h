// What kernels share beyond their inputs: the settings of a session, and its state.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "lib/base/function_ref.h"
#include "lib/base/tensor.h"
#include "lib/ops/core/derived_constants.h"

namespace tensorctl {

// State of which a run can have a copy of its own.
class Forkable : public Object {
 public:
  virtual Handle Fork() const = 0;
};

// Objects by name. Threads may share it; each object sees to its own locking.
class Resources {
 public:
  Resources() = default;
  // Has the objects of `origin`, but forks those that are Forkable when they are first asked for.
  explicit Resources(Resources* origin) : origin_(origin) {}

  // The object of that name, made by `make` if there is none yet. One of another type is bad input.
  template <class T, class Make>
  std::shared_ptr<T> FindOrMake(std::string_view name, const Make& make) {
    Resources& holder = origin_ == nullptr || std::is_base_of_v<Forkable, T> ? *this : *origin_;
    auto object = std::dynamic_pointer_cast<T>(holder.FindOrMakeObject(name, [&]() -> Handle { return make(); }));
    Require(object != nullptr, "{} names two resources of different kinds", name);
    return object;
  }

  Handle Find(std::string_view name) const;  // Null if there is none.

 private:
  Handle FindOrMakeObject(std::string_view name, FunctionRef<Handle()> make);

  Resources* origin_ = nullptr;
  mutable std::mutex mutex_;
  std::map<std::string, Handle, std::less<>> objects_;
};

// Lasts as long as the kernels that were prepared with it.
struct Environment {
  uint64_t seed = 0;         // For random ops that have none of their own.
  std::string model_folder;  // The only folder whose files an op may read.
  std::string model_file;
  bool sums_directly = false;       // A convolution adds the terms of its own window, and no others that should cancel.
  bool rounds_to_bfloat16 = false;  // Matmuls and convolutions by constant weights may round their operands.
  mutable DerivedConstants derived;
};

// The object behind a scalar resource or variant. `what` names T for the message: "a variable".
template <class T>
T& ObjectOf(const Tensor& tensor, std::string_view what) {
  T* object = kHandles.contains(tensor.dtype()) ? dynamic_cast<T*>(tensor.scalar<Handle>().get()) : nullptr;
  Require(object != nullptr, "its handle does not refer to {}", what);
  return *object;
}

}  // namespace tensorctl

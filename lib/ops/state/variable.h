// A variable of either kind: TensorFlow 1's references and TensorFlow 2's resources. Threads may share one.
#pragma once

#include <mutex>
#include <string>

#include "lib/base/function_ref.h"
#include "lib/ops/core/environment.h"

namespace tensorctl {

class Variable : public Forkable {
 public:
  explicit Variable(std::string name) : name_(std::move(name)) {}

  Handle Fork() const override;

  bool is_initialized() const;

  // Later changes do not affect the result. It may lie unaligned in a mapped checkpoint. Reading a
  // variable that has no value is bad input.
  Tensor Read() const;
  void Assign(const Tensor& value);
  void Clear();
  // Lets `change` write to the elements, which are copied first if anyone else can see them.
  void Update(FunctionRef<void(Tensor&)> change);

 private:
  void RequireValue() const;

  const std::string name_;
  mutable std::mutex mutex_;
  Tensor value_;
};

}  // namespace tensorctl

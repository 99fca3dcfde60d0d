#include "lib/ops/state/variable.h"

namespace tensorctl {

void Variable::RequireValue() const { Require(static_cast<bool>(value_), "variable {} has no value", name_); }

Handle Variable::Fork() const {
  auto fork = std::make_shared<Variable>(name_);
  const std::lock_guard lock(mutex_);
  fork->value_ = value_;
  return fork;
}

bool Variable::is_initialized() const {
  const std::lock_guard lock(mutex_);
  return static_cast<bool>(value_);
}

Tensor Variable::Read() const {
  const std::lock_guard lock(mutex_);
  RequireValue();
  return value_;
}

void Variable::Assign(const Tensor& value) {
  const std::lock_guard lock(mutex_);
  value_ = value.Owned();
}

void Variable::Clear() {
  const std::lock_guard lock(mutex_);
  value_ = Tensor();
}

void Variable::Update(FunctionRef<void(Tensor&)> change) {
  const std::lock_guard lock(mutex_);
  RequireValue();
  if (!value_.unique()) value_ = value_.Clone();
  change(value_);
}

}  // namespace tensorctl

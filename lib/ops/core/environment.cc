#include "lib/ops/core/environment.h"

#include "lib/ops/core/op_def.h"

namespace tensorctl {

Handle Resources::Find(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto found = objects_.find(name);
  return found != objects_.end() ? found->second : nullptr;
}

Handle Resources::FindOrMakeObject(std::string_view name, FunctionRef<Handle()> make) {
  const std::lock_guard lock(mutex_);
  if (const auto found = objects_.find(name); found != objects_.end()) return found->second;
  const auto original = std::dynamic_pointer_cast<Forkable>(origin_ != nullptr ? origin_->Find(name) : nullptr);
  return objects_.emplace(name, original ? original->Fork() : make()).first->second;
}

std::string ResourceName(const OpNode& node) {
  // TensorFlow's spelling of "share with nobody".
  constexpr std::string_view kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
  const auto* shared_name = node.attrs.FindAs<std::string>("shared_name");
  if (shared_name == nullptr || shared_name->empty() || *shared_name == kAnonymous) return node.name;
  const auto* container = node.attrs.FindAs<std::string>("container");
  return container == nullptr || container->empty() ? *shared_name : fmt::format("{}:{}", *container, *shared_name);
}

}  // namespace tensorctl

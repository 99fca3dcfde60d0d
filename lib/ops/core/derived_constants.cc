#include "lib/ops/core/derived_constants.h"

namespace tensorctl {
namespace {

struct DerivedTensor : Object {
  explicit DerivedTensor(Tensor tensor) : tensor(std::move(tensor)) {}

  Tensor tensor;
};

}  // namespace

Handle DerivedConstants::FindOrMake(const Tensor& source, std::string_view form, FunctionRef<Handle()> make) {
  decltype(entries_)::key_type key(source.bytes(), source.byte_size(), source.dtype(), form);
  const std::lock_guard lock(mutex_);
  auto found = entries_.find(key);
  if (found == entries_.end()) found = entries_.emplace(std::move(key), Entry{source, make()}).first;
  found->second.was_asked_for = true;
  return found->second.derived;
}

Tensor DerivedConstants::FindOrMakeTensor(const Tensor& source, std::string_view form, FunctionRef<Tensor()> make) {
  const Handle derived = FindOrMake(source, form, [&]() -> Handle { return std::make_shared<DerivedTensor>(make()); });
  const Tensor& tensor = static_cast<const DerivedTensor&>(*derived).tensor;
  return Tensor::View(tensor.dtype(), source.shape(), tensor.bytes(), derived);
}

void DerivedConstants::Trim() {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_,
                [](const auto& entry) { return !entry.second.was_asked_for && entry.second.derived.use_count() == 1; });
  for (auto& [key, entry] : entries_) entry.was_asked_for = false;
}

size_t DerivedConstants::size() const {
  const std::lock_guard lock(mutex_);
  return entries_.size();
}

}  // namespace tensorctl

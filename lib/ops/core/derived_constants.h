// Other forms of a session's constants, such as packed weights or an aligned copy. Each is made once for all plans.
// Threads may share it.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <tuple>

#include "lib/base/function_ref.h"
#include "lib/base/tensor.h"

namespace tensorctl {

class DerivedConstants {
 public:
  // What `make` made of these elements under that name, now or earlier.
  Handle FindOrMake(const Tensor& source, std::string_view form, FunctionRef<Handle()> make);
  // The same, for a form that is a tensor of the source's shape.
  Tensor FindOrMakeTensor(const Tensor& source, std::string_view form, FunctionRef<Tensor()> make);

  // Forgets the forms that nobody holds, unless they were asked for since the last call: a node that is prepared when
  // it runs lets go of its forms whenever its shapes change.
  void Trim();

  size_t size() const;

 private:
  struct Entry {
    Tensor source;  // Keeps the address in the key from coming to mean another tensor.
    Handle derived;
    bool was_asked_for = true;
  };

  mutable std::mutex mutex_;
  std::map<std::tuple<const void*, size_t, DType, std::string>, Entry> entries_;
};

}  // namespace tensorctl

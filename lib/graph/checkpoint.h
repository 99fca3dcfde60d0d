// Saved variables, whatever file format they came in. Threads may share one.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "lib/base/tensor.h"

namespace tensorctl {

class Checkpoint {
 public:
  struct Entry {
    DType dtype;
    Shape shape;
  };
  using Entries = std::map<std::string, Entry, std::less<>>;

  virtual ~Checkpoint() = default;

  virtual const std::string& path() const = 0;
  virtual const Entries& entries() const = 0;

  // Verifies the checksum, and returns a view of the mapped file where it can. `slice` is a restore op's
  // "shape_and_slice": empty for the whole tensor, or such as "10 4 0,5:-" for rows 0 to 4 of a [10,4].
  virtual Tensor Read(std::string_view key, std::string_view slice) const = 0;
};

}  // namespace tensorctl

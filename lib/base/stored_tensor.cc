#include "lib/base/stored_tensor.h"

#include <algorithm>
#include <bit>

namespace tensorctl {

static_assert(std::endian::native == std::endian::little, "model files are read in place");

Tensor StoredTensor(DType dtype, Shape shape, std::string_view elements, const Bytes& file) {
  constexpr size_t kSmallestShared = 4096;  // A page: less cannot be given back anyway.
  const Tensor view = Tensor::View(dtype, std::move(shape), elements.data(), file.owner,
                                   file.is_mapped ? Memory::kMappedFile : Memory::kHost);
  Require(elements.size() == view.byte_size(), "{} {} takes {} bytes, but {} are stored", dtype, view.shape(),
          view.byte_size(), elements.size());
  if (dtype == DType::kBool) {  // C++ allows a bool only the bytes 0 and 1.
    Tensor flags(dtype, view.shape());
    std::ranges::transform(elements, flags.mutable_data<bool>(), [](char byte) { return byte != 0; });
    return flags;
  }
  if (elements.size() < kSmallestShared) return view.Clone();
  return file.is_mapped ? view : view.Aligned();
}

}  // namespace tensorctl

#include "lib/formats/hdf5/hdf5_file.h"

#include "lib/base/child_process.h"
#include "lib/base/place.h"
#include "lib/base/stored_tensor.h"
#include "lib/formats/hdf5/hdf5_listing.h"

namespace tensorctl {
namespace {

Tensor ListedTensor(const Json& entry, const Bytes& file) {
  const auto dtype = entry.at("dtype").get<DType>();
  const Shape shape(entry.at("shape").get<std::vector<int64_t>>());
  if (dtype == DType::kString) return Tensor::Vector(entry.at("data").get<std::vector<std::string>>()).Reshaped(shape);
  if (entry.contains("data")) {
    const Bytes data = Bytes::Of(entry["data"].get<std::string>());
    return StoredTensor(dtype, shape, data.view, data);
  }
  const auto offset = entry.at("offset").get<uint64_t>();
  Require(offset <= file.view.size(), "it is damaged: its data lies past the end of the file");
  return StoredTensor(dtype, shape, file.view.substr(offset, MultiplyDims(shape.size(), SizeOf(dtype))), file);
}

}  // namespace

bool IsHdf5(std::string_view content) { return content.starts_with("\x89HDF"); }

Hdf5Objects ReadHdf5(const Bytes& file, std::span<const std::string_view> skipped) {
  Require(file.view.starts_with("\x89HDF\r\n\x1a\n"),
          "the HDF5 file is truncated, or was copied as text, which changed its line ends; download it again");
  constexpr int64_t kLeastSeconds = 5;
  constexpr int64_t kBytesPerSecond = 1 << 20;  // Far slower than inflating is.
  const std::optional<std::string> listing =
      RunInChildProcess(kLeastSeconds + std::ssize(file.view) / kBytesPerSecond, [&] {
        std::string bytes;
        Json::to_cbor(ListHdf5(file.view, skipped), bytes);
        return bytes;
      });
  Require(listing.has_value(), "the HDF5 file is damaged: its structure cannot be followed");
  Hdf5Objects objects;
  for (const Json& entry : Json::from_cbor(*listing)) {
    const auto path = entry.at("path").get<std::string>();
    Hdf5Object& object = objects[path];
    for (const auto& [name, texts] : entry.at("attributes").items()) texts.get_to(object.attributes[name]);
    if (entry.contains("dtype")) object.value = At(path, [&] { return ListedTensor(entry, file); });
  }
  return objects;
}

}  // namespace tensorctl

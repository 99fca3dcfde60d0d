// Files of tensors: .npy, .npz, JSON, and folders of .npy files. Readers go by content, writers by name.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "lib/codecs/numpy.h"

namespace tensorctl {

// A tensor that has yet to be given its dtype, which JSON does not state.
struct TensorSource {
  std::string name;  // Empty in a file that holds one tensor and no name.
  // Converts as ExactCast does; an unknown dtype gives the file's own.
  std::function<Tensor(DType)> read;
  std::function<std::string()> json;  // Gives its JSON text. Null if it did not come from JSON.
  bool is_plain_image = false;        // It gives pixels from 0 to 255, with no mean or scale.
  // For an image or a clip, which `read` does not give: the same, laid out for an input that declares that shape.
  std::function<TensorSource(const Shape&)> fitted_to;
};

// A JSON object is a tensor per key, unless `is_one_value`. Errors name the path, which may be "-".
std::vector<TensorSource> OpenTensors(const std::string& path, bool is_one_value = false);
std::vector<TensorSource> OpenTensorBytes(const Bytes& content, std::string_view place);  // That is for warnings.
TensorSource SourceOf(std::string name, const Tensor& tensor);
TensorSource OpenJsonLiteral(std::string_view text);

// .npy, .npz or .json, in either case.
bool HasTensorExtension(std::string_view path);
// Whether it is a NumPy file, or a folder that has some and nothing else.
bool IsNumPyPath(const std::string& path);

// Refuses as a usage error a path that is not .npz, .npy, .json or a folder ending in "/", and .npy for several
// tensors.
void CheckTensorPath(const std::string& path, size_t tensor_count);
void WriteTensors(const std::string& path, std::span<const NamedTensor> tensors);

// {"NAME": nested values} and a newline.
std::string EncodeJsonTensors(std::span<const NamedTensor> tensors);

// A tensor's name as one file name: "/", "%", control characters and a leading "." are percent-encoded.
std::string FileNameOf(std::string_view tensor_name);
std::string TensorNameOf(std::string_view stem);  // The way back.

}  // namespace tensorctl

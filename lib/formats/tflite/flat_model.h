// A TFLite file that has passed FlatBuffers' verifier, with checked access to what its indexes name.
#pragma once

#include <tflite_generated.h>

#include <cstring>
#include <string_view>
#include <vector>

#include "lib/base/input_file.h"
#include "lib/base/quantization.h"

namespace tensorctl::tflite {

template <class T>
int64_t CountOf(const flatbuffers::Vector<T>* items) {
  return items != nullptr ? items->size() : 0;
}

// `what` names an item for the message: "tensor".
template <class T>
const T& ItemOf(const flatbuffers::Vector<flatbuffers::Offset<T>>* items, int64_t index, std::string_view what) {
  Require(0 <= index && index < CountOf(items), "there is no {} {}: the file has {}", what, index, CountOf(items));
  return *items->Get(index);
}

// Files do not always align their 64-bit numbers.
template <class T>
std::vector<T> ValuesOf(const flatbuffers::Vector<T>* values) {
  std::vector<T> copy(CountOf(values));
  if (!copy.empty()) std::memcpy(copy.data(), values->Data(), copy.size() * sizeof(T));
  return copy;
}

template <class T>
std::vector<int64_t> IntsOf(const flatbuffers::Vector<T>* values) {
  const std::vector<T> narrow = ValuesOf(values);
  return {narrow.begin(), narrow.end()};
}

inline std::string_view TextOf(const flatbuffers::String* text) {
  return text != nullptr ? std::string_view(text->c_str(), text->size()) : "";
}

// A table in which every field has its default.
template <class Table>
const Table& EmptyTable() {
  alignas(8) static constexpr uint8_t kBytes[] = {4, 0, 4, 0, 4, 0, 0, 0};
  return *reinterpret_cast<const Table*>(kBytes + 4);
}

// Packed integers of fewer than 8 bits become bytes. Other types that we lack are unsupported.
DType DTypeOf(schema::TensorType type);
int BitsOfPacked(schema::TensorType type);  // 0 for other types.

// Empty unless it is of integers that have scales.
Quantization QuantizationOf(const schema::Tensor& tensor);

class FlatModel {
 public:
  explicit FlatModel(Bytes file);

  const schema::Model& root() const { return *root_; }
  const Bytes& file() const { return file_; }
  const schema::Subgraph& subgraph(int64_t index) const { return ItemOf(root_->subgraphs(), index, "subgraph"); }

  std::string_view Buffer(int64_t index) const;
  std::string_view CustomOptions(const schema::Operator& op) const;
  // "CONV_2D", or a custom op's own name.
  std::string NameOf(const schema::Operator& op) const;
  bool IsCustom(const schema::Operator& op) const;
  int VersionOf(const schema::Operator& op) const;

  // With unknown lengths where the file says that they may change.
  Shape ShapeOf(const schema::Tensor& tensor) const;
  // Null if none is stored. Unless it is sparse or packed, it lies in the file.
  Tensor ValueOf(const schema::Tensor& tensor) const;

 private:
  std::string_view Stretch(const flatbuffers::Vector<uint8_t>* inside, uint64_t offset, uint64_t size) const;

  Bytes file_;
  const schema::Model* root_;
  bool states_ranks_ = false;  // Older files cannot tell a scalar from an unknown rank.
};

}  // namespace tensorctl::tflite

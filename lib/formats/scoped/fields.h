// The values that the fields of scoped JSON hold. Whatever is not one is bad input.
#pragma once

#include <string>
#include <vector>

#include "lib/codecs/json.h"
#include "lib/ops/core/signature.h"

namespace tensorctl {

// Refuses an object that lacks one of `required`, or has a key that is in neither list. Lists are between spaces.
void CheckKeys(const Json& object, std::string_view required, std::string_view optional);

const std::string& TextFromJson(const Json& value, std::string_view what);
DType DTypeFromJson(const Json& value);
// null is an unknown dimension, or an unknown rank.
Shape ShapeFromJson(const Json& value);

// A literal, or {"npy": FILE} in `folder`. With an unknown dtype, literals are int32 and float32, as in tf.constant.
Tensor ValueFromJson(const Json& value, DType dtype, const std::string& folder);

Attr AttrFromJson(const Json& value, const AttrSpec& spec, const std::string& folder);

// Python's x[...], such as "::-1, 0, 1:4:2", as StridedSlice takes it.
struct SliceIndex {
  std::vector<int32_t> begin;
  std::vector<int32_t> end;
  std::vector<int32_t> strides;
  AttrMap masks;
};
SliceIndex ParseSliceIndex(std::string_view text);

// The line on which each object of a "nodes" list starts, in the order of the text, which is valid JSON.
std::vector<int> NodeLines(std::string_view text);

}  // namespace tensorctl

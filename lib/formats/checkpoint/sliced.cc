#include "lib/formats/checkpoint/sliced.h"

#include <algorithm>

#include "lib/base/place.h"
#include "lib/base/text.h"
#include "lib/codecs/wire.h"

namespace tensorctl {
namespace {

enum SliceField { kExtent = 1 };
enum ExtentField { kStart = 1, kLength = 2 };

// With every axis present and every length spelled out.
Box Within(Box box, const Shape& shape) {
  Require(box.size() <= shape.dims().size(), "a slice of rank {} does not fit {}", box.size(), shape);
  box.resize(shape.rank());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    auto& [start, length] = box[axis];
    if (length == SliceExtent::kWhole) length = shape[axis];
    Require(start >= 0 && length >= 0 && start <= shape[axis] - length,
            "a slice of {} from {} does not fit axis {} of {}", length, start, axis, shape);
  }
  return box;
}

Shape ShapeOf(const Box& box) {
  Shape shape;
  for (const SliceExtent& extent : box) shape.Append(extent.length);
  return shape;
}

Box Overlap(Box a, const Box& b) {
  for (size_t axis = 0; axis < a.size(); ++axis) {
    const int64_t start = std::max(a[axis].start, b[axis].start);
    const int64_t end = std::min(a[axis].start + a[axis].length, b[axis].start + b[axis].length);
    a[axis] = {start, std::max<int64_t>(end - start, 0)};
  }
  return a;
}

// "10 4 0,5:-" is the whole shape, then for each axis "start,length" or "-".
Box ParseSlice(std::string_view text, const Shape& stored) {
  const auto number = [&](std::string_view digits) {
    const std::optional<int64_t> value = ParseInteger(digits);
    if (!value) Fail("\"{}\" is not a shape and a slice", text);
    return *value;
  };
  const std::vector<std::string_view> words = SplitText(Trimmed(text), ' ');
  if (words.empty()) return {};
  Shape shape;
  for (size_t i = 0; i + 1 < words.size(); ++i) shape.Append(number(words[i]));
  Require(shape == stored, "it is {} in the checkpoint, but {} in the graph", stored, shape);
  Box box;
  for (std::string_view axis : SplitText(words.back(), ':')) {
    const size_t comma = axis.find(',');
    box.push_back(axis == "-" ? SliceExtent()
                              : SliceExtent{number(axis.substr(0, comma)), number(axis.substr(comma + 1))});
  }
  return box;
}

// Copies `part` row by row between two tensors, each of which stands for a box of the same whole.
void CopyBox(const Box& part, const Tensor& from, const Box& from_box, Tensor& to, const Box& to_box) {
  const int64_t row_length = part.back().length;
  const std::vector<int64_t> from_strides = StridesOf(from.shape());
  const std::vector<int64_t> to_strides = StridesOf(to.shape());
  for (int64_t first = 0, size = ShapeOf(part).size(); first < size; first += row_length) {
    int64_t source = 0;
    int64_t target = 0;
    for (int64_t axis = std::ssize(part) - 1, rest = first; axis >= 0; rest /= part[axis--].length) {
      const int64_t position = part[axis].start + rest % part[axis].length;
      source += (position - from_box[axis].start) * from_strides[axis];
      target += (position - to_box[axis].start) * to_strides[axis];
    }
    CopyElements(from, source, to, target, row_length);
  }
}

}  // namespace

Box DecodeBox(std::string_view message) {
  Box box;
  for (const WireField& field : WireFields(message)) {
    if (field.number != kExtent) continue;
    SliceExtent& extent = box.emplace_back();
    for (const WireField& bound : WireFields(field.View())) {
      if (bound.number == kStart) extent.start = bound.Int();
      if (bound.number == kLength) extent.length = bound.Int();
    }
  }
  return box;
}

void SlicedCheckpoint::AddEntry(std::string_view key, Entry entry) {
  Require(entry.shape.is_known(), "it is damaged: {} has the shape {}", key, entry.shape);
  entries_.emplace(key, std::move(entry));
}

void SlicedCheckpoint::AddPiece(std::string_view key, Box box, Loader load) {
  pieces_.emplace(key, Piece{std::move(box), std::move(load)});
}

Tensor SlicedCheckpoint::Read(std::string_view key, std::string_view slice) const {
  const auto found = entries_.find(key);
  Require(found != entries_.end(), "the checkpoint {} has no {}", path_, key);
  const Entry& entry = found->second;
  return At(fmt::format("{} in the checkpoint {}", key, path_), [&] {
    if (!(kPlainTypes | kStrings).contains(entry.dtype)) FailUnsupported("a saved {} is not supported", entry.dtype);
    return Assemble(key, entry, Within(ParseSlice(slice, entry.shape), entry.shape));
  });
}

Tensor SlicedCheckpoint::Assemble(std::string_view key, const Entry& entry, const Box& wanted) const {
  const Shape shape = ShapeOf(wanted);
  std::vector<std::pair<Box, Tensor>> sources;
  int64_t covered = 0;
  for (auto [piece, last] = pieces_.equal_range(key); piece != last; ++piece) {
    const Box box = Within(piece->second.box, entry.shape);
    const int64_t shared = ShapeOf(Overlap(box, wanted)).size();
    if (shared == 0) continue;
    Tensor tensor = piece->second.load(ShapeOf(box));
    if (shared == shape.size() && tensor.shape() == shape) return tensor;
    sources.emplace_back(box, std::move(tensor));
    covered += shared;
  }
  Require(covered == shape.size(), "its saved slices hold {} of the {} values that are needed", covered, shape.size());
  Tensor result = Tensor::Zeros(entry.dtype, shape);
  for (const auto& [box, tensor] : sources) CopyBox(Overlap(box, wanted), tensor, box, result, wanted);
  return result;
}

}  // namespace tensorctl

// Ops that translate axis numbers and per-axis values from one layout, such as NHWC, to another.
#include "lib/base/cast.h"
#include "lib/ops/array/indices.h"
#include "lib/ops/op.h"

namespace tensorctl {
namespace {

std::pair<std::string, std::string> Formats(const NodeContext& c) {
  const std::string& from = c.attrs().String("src_format");
  const std::string& to = c.attrs().String("dst_format");
  Require(from.size() == 4 || from.size() == 5, "src_format is {}, but must have 4 or 5 letters", from);
  const bool is_distinct =
      std::ranges::all_of(from, [&](char letter) { return std::ranges::count(from, letter) == 1; });
  Require(is_distinct && std::ranges::is_permutation(from, to), "{} and {} are not orders of the same axes", from, to);
  return {from, to};
}

Kernel DimMapCpu(const PrepareContext& c) {
  return [formats = Formats(c)](RunContext& r) {
    std::vector<int64_t> axes = r.input(0).ToInts();
    for (int64_t& axis : axes) axis = formats.second.find(formats.first[NormalizeAxis(axis, formats.first.size())]);
    CastElements(Tensor::Vector(std::move(axes)), r.output(0));
  };
}

// The input has one value or a pair for every axis, or for the spatial ones only.
Kernel VecPermuteCpu(const PrepareContext& c) {
  auto [from, to] = Formats(c);
  const Shape& shape = c.shape(0);
  Require(shape.rank() == 1 || (shape.rank() == 2 && shape[1] == 2),
          "x has shape {}, but must be a vector or a list of pairs", shape);
  if (shape[0] + 2 == std::ssize(from)) {
    for (std::string* format : {&from, &to})
      std::erase_if(*format, [](char letter) { return letter != 'D' && letter != 'H' && letter != 'W'; });
  }
  Require(shape[0] == std::ssize(from), "x has shape {}, which does not fit the format {}", shape,
          c.attrs().String("src_format"));
  std::vector<int64_t> rows;
  for (char letter : to) rows.push_back(static_cast<int64_t>(from.find(letter)));
  return [rows](RunContext& r) { GatherRows(r.input(0), rows, r.input(0).rank() == 1 ? 1 : 2, r.output(0)); };
}

constexpr OpDef kOps[] = {
    {"DataFormatDimMap", "x: T", "y: T", "T: {index} = int32; src_format: string = 'NHWC'; dst_format: string = 'NCHW'",
     InferSameShape, DimMapCpu},
    {"DataFormatVecPermute", "x: T", "y: T",
     "T: {index} = int32; src_format: string = 'NHWC'; dst_format: string = 'NCHW'", InferSameShape, VecPermuteCpu},
};

}  // namespace

std::span<const OpDef> DataFormatOps() { return kOps; }

}  // namespace tensorctl

// Shape inference from partial knowledge, one line a case.
#include <gmock/gmock.h>

#include <sstream>

#include "lib/analysis/flow.h"
#include "lib/ops/core/environment.h"
#include "lib/ops/core/evaluate.h"
#include "lib/ops/core/signature.h"

namespace tensorctl {
namespace {

using testing::HasSubstr;

PartialInts ParseList(std::string text) {
  std::ranges::replace_if(
      text, [](char c) { return c == '[' || c == ']' || c == ','; }, ' ');
  PartialInts list;
  std::istringstream words(text);
  for (std::string word; words >> word;)
    list.push_back(word == "?" ? std::nullopt : std::optional<int64_t>(std::stoll(word)));
  return list;
}

// "[?,3]" and "[...]" are float32 tensors. "[2]=?,7" is int32 with those elements, and "[2]=" with none known.
TensorInfo ParseInput(const std::string& text) {
  const size_t equals = text.find('=');
  TensorInfo info{equals == std::string::npos ? DType::kFloat32 : DType::kInt32};
  if (text.starts_with("[...]")) return info;
  info.shape = Shape();
  for (const std::optional<int64_t>& dim : ParseList(text.substr(0, equals)))
    info.shape.Append(dim.value_or(kUnknownDim));
  if (equals == std::string::npos) return info;
  info.elements = ParseList(text.substr(equals + 1));
  if (info.elements.empty() || std::ranges::count(info.elements, std::optional<int64_t>()) > 0) return info;
  std::vector<int32_t> values;
  for (const std::optional<int64_t>& element : std::exchange(info.elements, {})) values.push_back(element.value_or(0));
  info.value = Tensor::Vector(values).Reshaped(info.shape);
  return info;
}

std::string Describe(const TensorInfo& info) {
  std::string text = ToString(info.shape);
  if (!info.value && info.elements.empty()) return text;
  char separator = '=';
  for (const std::optional<int64_t>& element : info.KnownElements().value_or(PartialInts())) {
    text += std::exchange(separator, ',') + (element ? std::to_string(*element) : "?");
  }
  return text;
}

// The outputs in the inputs' notation, or the error.
std::string Infers(std::string_view op, const std::string& inputs, AttrMap attrs = {}) {
  const Environment environment;
  NodeState state{.environment = &environment};
  std::vector<DType> dtypes;
  std::istringstream words(inputs);
  for (std::string word; words >> word;) dtypes.push_back(state.inputs.emplace_back(ParseInput(word)).dtype);
  try {
    FlowNode node = MakeNode("node", {op}, std::vector<Port>(dtypes.size()), std::move(attrs));
    state.node = &node;
    for (DType dtype : BindTypes(node, dtypes)) state.outputs.push_back({dtype});
    Infer(state);
  } catch (const Error& error) {
    return error.what();
  }
  std::string text;
  for (const TensorInfo& output : state.outputs) text += (text.empty() ? "" : " ") + Describe(output);
  return text;
}

AttrMap With(const char* name, int64_t value) { return {{name, value}}; }

TEST(Shapes, Elementwise) {
  EXPECT_EQ(Infers("AddV2", "[?,1,3] [5,?]"), "[?,5,3]");
  EXPECT_EQ(Infers("AddV2", "[...] [2]"), "[...]");
  EXPECT_EQ(Infers("AddN", "[?,2] [...] [3,?]"), "[3,2]");
  EXPECT_EQ(Infers("BiasAdd", "[?,?] [4]"), "[?,4]");
  EXPECT_THAT(Infers("BiasAdd", "[1,3] [4]"), HasSubstr("has 3 channels, but bias has 4"));
  EXPECT_EQ(Infers("Equal", "[2] [3]", {{"incompatible_shape_error", false}}), "[]");
  EXPECT_EQ(Infers("Equal", "[?] [3]", {{"incompatible_shape_error", false}}), "[...]");
}

TEST(Shapes, Reductions) {
  EXPECT_EQ(Infers("Sum", "[?,2,3] [1]=-1"), "[?,2]");
  EXPECT_EQ(Infers("Mean", "[4,2,3] [?]=", {{"keep_dims", true}}), "[?,?,?]");
  EXPECT_THAT(Infers("Max", "[2,3] [2]=1,-1"), HasSubstr("axis 1 twice"));
  EXPECT_EQ(Infers("ArgMax", "[2,3,4] []="), "[?,?]");
  EXPECT_THAT(Infers("ArgMax", "[2,0] []=1"), HasSubstr("is empty"));
  EXPECT_EQ(Infers("TopKV2", "[?,9] []=2"), "[?,2] [?,2]");
  EXPECT_EQ(Infers("SegmentSum", "[5,2] [?]="), "[?,2]");
  EXPECT_EQ(Infers("UnsortedSegmentSum", "[5,?,2] [5,3]= []=7"), "[7,2]");
}

TEST(Shapes, JoinsAndCuts) {
  EXPECT_EQ(Infers("Pack", "[?,2] [3,?]", With("axis", -1)), "[3,2,2]");
  EXPECT_EQ(Infers("ConcatV2", "[?,2] [4,3] []=1"), "[4,5]");
  EXPECT_EQ(Infers("ConcatV2", "[...] [4,3] []=1"), "[4,?]");
  EXPECT_THAT(Infers("ConcatV2", "[5,2] [4,3] []=1"), HasSubstr("values[1] has shape [4,3]"));
  EXPECT_EQ(Infers("Split", "[]=0 [6,?]", With("num_split", 2)), "[3,?] [3,?]");
  EXPECT_EQ(Infers("SplitV", "[?,2] [2]=4,-1 []=0", With("num_split", 2)), "[4,2] [?,2]");
  EXPECT_EQ(Infers("Slice", "[...] [2]= [2]=3,-1"), "[3,?]");
  EXPECT_EQ(Infers("StridedSlice", "[?,5,2] [1]= [1]= [1]=1", With("shrink_axis_mask", 1)), "[5,2]");
  EXPECT_THAT(Infers("StridedSlice", "[5] [1]=5 [1]=6 [1]=1", With("shrink_axis_mask", 1)), HasSubstr("index 5"));
}

TEST(Shapes, Rearrangements) {
  EXPECT_EQ(Infers("Transpose", "[?,2,3] [3]=2,0,1"), "[3,?,2]");
  EXPECT_EQ(Infers("Transpose", "[...] [2]="), "[?,?]");
  EXPECT_EQ(Infers("Pad", "[2,3] [2,2]=1,1,?,0"), "[4,?]");
  EXPECT_EQ(Infers("Tile", "[2,3] [2]=?,2"), "[?,6]");
  EXPECT_EQ(Infers("BroadcastTo", "[3,1] [3]=2,?,?"), "[2,3,?]");
  EXPECT_EQ(Infers("GatherV2", "[?,9,4] [2,5]= []=1", With("batch_dims", 1)), "[2,5,4]");
  EXPECT_EQ(Infers("GatherNd", "[7,8,9] [?,2]="), "[?,9]");
  EXPECT_EQ(Infers("SpaceToBatchND", "[2,?,5,3] [2]=2,2 [2,2]=0,0,1,0"), "[8,?,3,3]");
  EXPECT_THAT(Infers("DepthToSpace", "[1,2,2,6]", With("block_size", 2)), HasSubstr("does not divide by 4"));
  EXPECT_EQ(Infers("Where", "[2,?,3]"), "[?,3]");
}

TEST(Shapes, Matrices) {
  EXPECT_EQ(Infers("Cholesky", "[5,?,3]"), "[5,3,3]");
  EXPECT_THAT(Infers("MatrixInverse", "[2,3]"), HasSubstr("must be square"));
  EXPECT_EQ(Infers("Svd", "[?,5,3]"), "[?,3] [?,5,3] [?,3,3]");
  EXPECT_EQ(Infers("MatrixTriangularSolve", "[4,?,?] [1,3,2]"), "[4,3,2]");
  EXPECT_EQ(Infers("MatrixDiagPartV3", "[?,3,4] [2]=-1,2 []"), "[?,4,3]");
}

TEST(Shapes, KeepPartlyKnownElements) {
  EXPECT_EQ(Infers("Pack", "[]= []=7"), "[2]=?,7");
  EXPECT_EQ(Infers("ConcatV2", "[1]= [2]=7,8 []=0"), "[3]=?,7,8");
  EXPECT_EQ(Infers("Unpack", "[2]=?,7", With("num", 2)), "[]=? []=7");
  EXPECT_EQ(Infers("StridedSlice", "[3]=?,7,8 [1]=2 [1]=0 [1]=-1"), "[2]=8,7");
  EXPECT_EQ(Infers("Slice", "[3]=?,7,8 [1]=0 [1]=2"), "[2]=?,7");
  EXPECT_EQ(Infers("GatherV2", "[3]=?,7,8 [2]=2,0 []=0"), "[2]=8,?");
  EXPECT_EQ(Infers("Cast", "[2]=?,7", {{"DstT", DType::kInt64}}), "[2]=?,7");
  EXPECT_EQ(Infers("Mul", "[2]=?,7 []=2"), "[2]=?,14");
  EXPECT_EQ(Infers("FloorDiv", "[2]=?,-7 [2]=1,2"), "[2]=?,-4");
}

}  // namespace
}  // namespace tensorctl

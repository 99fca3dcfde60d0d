// The builder that readers lower through: what it knows as it goes, and that what it builds runs.
#include <gmock/gmock.h>

#include "lib/analysis/names.h"
#include "lib/formats/builder/graph_builder.h"
#include "lib/formats/proto/graph_proto.h"
#include "lib/ops/registry.h"
#include "lib/runtime/session.h"

namespace tensorctl {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class GraphBuilding : public testing::Test {
 protected:
  BuiltTensor Int(int32_t value) { return b.AddConstant("int", Tensor::Scalar(value)); }
  BuiltTensor Ints(std::vector<int32_t> values) { return b.AddConstant("ints", Tensor::Vector(std::move(values))); }
  BuiltTensor Float(float value) { return b.AddConstant("float", Tensor::Scalar(value)); }
  BuiltTensor Op(const char* op, BuiltTensors inputs, AttrMap attrs = {}) {
    return b.Add(op, {op}, std::move(inputs), std::move(attrs));
  }

  // Runs `step` on one variable, `count` times.
  BuiltTensor Repeat(const BuiltTensor& count, const BuiltTensor& initial,
                     FunctionRef<BuiltTensor(const BuiltTensor&)> step) {
    return b.AddWhile(
        "loop", {Int(0), initial},
        [&](const BuiltTensors& v) {
          return BuiltTensors{Op("Less", {v[0], count})};
        },
        [&](const BuiltTensors& v) {
          return BuiltTensors{Op("AddV2", {v[0], Int(1)}), step(v[1])};
        })[1];
  }

  // Goes through the wire format, as what convert writes does.
  std::vector<float> Fetch(const BuiltTensor& output, const std::map<std::string, Tensor>& feeds) {
    const Bytes wire = Bytes::Of(EncodeGraph(model.graph));
    const Model copy{.graph = DecodeGraph(wire.view, wire)};
    SessionOptions options{.outputs = {output.name}};
    std::vector<Tensor> values;
    for (const auto& [name, value] : feeds) {
      options.inputs.push_back(name + ":0");
      values.push_back(value);
    }
    const Tensor result = Session(copy, options).Run(values)[0].Clone();
    return {result.data<float>(), result.data<float>() + result.size()};
  }

  Model model;
  GraphBuilder b{model};
};

TEST_F(GraphBuilding, KnowsShapesAsItGoes) {
  const BuiltTensor image = b.AddPlaceholder("image", DType::kFloat32, {kUnknownDim, 8, 8, 3});
  const BuiltTensor filter = b.AddConstant("filter", Tensor::Zeros(DType::kFloat32, {3, 3, 3, 5}));
  const BuiltTensor conv = Op("Conv2D", {image, filter},
                              {{"strides", Attr::ListOf<int64_t>({1, 2, 2, 1})}, {"padding", std::string("SAME")}});
  EXPECT_EQ(conv.dtype(), DType::kFloat32);
  EXPECT_EQ(conv.shape(), (Shape{kUnknownDim, 4, 4, 5}));

  const BuiltTensor batch =
      Op("StridedSlice", {Op("Shape", {conv}), Ints({0}), Ints({1}), Ints({1})}, {{"shrink_axis_mask", int64_t{1}}});
  const BuiltTensor flat = Op("Reshape", {conv, Op("Pack", {batch, Op("Mul", {Int(16), Int(5)})})});
  EXPECT_EQ(flat.shape(), (Shape{kUnknownDim, 80}));

  const BuiltTensors halves =
      b.AddNode({b.UniqueName("split"), FindOp("Split"), {Int(1), flat}, {{"num_split", int64_t{2}}}});
  ASSERT_EQ(halves.size(), 2);
  EXPECT_EQ(halves[1].name, "split:1");
  EXPECT_EQ(halves[1].shape(), (Shape{kUnknownDim, 40}));
}

TEST_F(GraphBuilding, RefusesAMismatchByTheNodesName) {
  const BuiltTensor x = b.AddPlaceholder("x", DType::kFloat32, {2, 3});
  const GraphBuilder::Scope scope(b, "dense");
  const auto multiply = [&] { Op("MatMul", {x, x}); };
  EXPECT_THAT(multiply,
              ThrowsMessage<Error>(AllOf(testing::StartsWith("dense/MatMul (MatMul): "), HasSubstr("[2,3]"))));
  EXPECT_EQ(model.graph.nodes.size(), 1);
}

TEST_F(GraphBuilding, GivesLegalAndUniqueNames) {
  EXPECT_EQ(b.UniqueName("a_1"), "a_1");
  EXPECT_EQ(b.UniqueName("a"), "a");
  EXPECT_EQ(b.UniqueName("a"), "a_2");
  EXPECT_EQ(b.UniqueName("a"), "a_3");
  EXPECT_EQ(b.UniqueName("_x;y:0"), "node_x_y_0");
}

TEST_F(GraphBuilding, ALoopCapturesWhatIsAroundIt) {
  const BuiltTensor x = b.AddPlaceholder("x", DType::kFloat32, {2});
  const BuiltTensor n = b.AddPlaceholder("n", DType::kInt32, {});
  const BuiltTensor power = Repeat(n, x, [&](const BuiltTensor& outer) {
    return Repeat(Int(2), outer, [&](const BuiltTensor& inner) {
      EXPECT_EQ(inner.shape(), Shape{2});
      return b.Add("arg_0", {"Mul"}, {inner, x});
    });
  });
  EXPECT_EQ(power.shape(), Shape{2});
  EXPECT_THAT(Fetch(power, {{"x", Tensor::Vector<float>({2, 3})}, {"n", Tensor::Scalar(2)}}), ElementsAre(32, 243));
}

TEST_F(GraphBuilding, ALoopVariableGrowsOnlyAlongAnUnknownDimension) {
  BuiltTensor row = b.AddConstant("row", Tensor::Vector<float>({7}));
  const auto doubled = [&](const BuiltTensor& v) { return Op("ConcatV2", {v, v, Int(0)}); };
  EXPECT_THAT([&] { Repeat(Int(2), row, doubled); }, ThrowsMessage<Error>(HasSubstr("starts as float32 [1]")));
  row.info = {DType::kFloat32, {kUnknownDim}};
  EXPECT_THAT(Fetch(Repeat(Int(2), row, doubled), {}), ElementsAre(7, 7, 7, 7));
}

TEST_F(GraphBuilding, BranchesMayCaptureDifferentTensors) {
  const BuiltTensor x = b.AddPlaceholder("x", DType::kFloat32, {});
  const BuiltTensor ten = Float(10);
  const BuiltTensor fallback = Float(-1);
  const BuiltTensor y = b.AddIf(
      "if", Op("Greater", {x, Float(0)}), {x},
      [&](const BuiltTensors& v) {
        return BuiltTensors{Op("Mul", {v[0], ten})};
      },
      [&](const BuiltTensors&) { return BuiltTensors{fallback}; })[0];
  EXPECT_EQ(y.shape(), Shape());
  EXPECT_THAT(Fetch(y, {{"x", Tensor::Scalar(3.f)}}), ElementsAre(30));
  EXPECT_THAT(Fetch(y, {{"x", Tensor::Scalar(-3.f)}}), ElementsAre(-1));
}

TEST_F(GraphBuilding, ACallNamesLaterOutputsAndKeepsItsEffects) {
  const BuiltTensor x = b.AddPlaceholder("x", DType::kFloat32, {3});
  const BuiltTensor variable = Op("VarHandleOp", {}, {{"dtype", DType::kFloat32}, {"shape", Shape()}});
  b.AddCall("store", {x}, [&](const BuiltTensors& v) {
    const BuiltTensors top = b.AddNode({b.UniqueName("top"), FindOp("TopKV2"), {v[0], Int(1)}});
    const BuiltTensor place = Op("Cast", {Op("Squeeze", {top[1]})}, {{"DstT", DType::kFloat32}});
    b.AddNode({b.UniqueName("assign"), FindOp("AssignVariableOp"), {variable, place}});
    return BuiltTensors();
  });
  const BuiltTensor read = b.AddNode(
      {b.UniqueName("read"), FindOp("ReadVariableOp"), {variable}, {{"dtype", DType::kFloat32}}, {"store"}})[0];
  EXPECT_EQ(read.shape(), Shape());
  EXPECT_THAT(Fetch(read, {{"x", Tensor::Vector<float>({1, 5, 9})}}), ElementsAre(2));
}

TEST_F(GraphBuilding, BuildsALongChain) {
  BuiltTensor x = b.AddPlaceholder("x", DType::kFloat32, {kUnknownDim, 2});
  for (int i = 0; i < 20'000; ++i) x = Op("Neg", {x});
  EXPECT_EQ(x.name, "Neg_19999");
  EXPECT_EQ(x.shape(), (Shape{kUnknownDim, 2}));
}

TEST_F(GraphBuilding, AliasesComeAfterKeysAndBeforeNodes) {
  const BuiltTensor x = b.AddPlaceholder("x", DType::kFloat32, {});
  const BuiltTensor first = b.Add("dense", {"Neg"}, {x});
  b.AddAlias("serving_default_input:0", x);
  b.AddAlias("dense", b.Add("dense/Relu", {"Relu"}, {first}));
  b.AddAlias("block;hidden", first);
  b.AddAlias("y", x);
  model.signatures.push_back({.key = "serving_default", .outputs = {{"y", "dense/Relu:0"}}});
  const Names names(model);
  EXPECT_EQ(names.Input("serving_default_input:0").tensor, "x:0");
  EXPECT_EQ(names.Input("serving_default_input").tensor, "x:0");
  EXPECT_EQ(names.Output("dense").tensor, "dense/Relu:0");
  EXPECT_EQ(names.Output("dense").name, "dense");
  EXPECT_EQ(names.Output("dense:0").tensor, "dense:0");
  EXPECT_EQ(names.Output("block;hidden:0").tensor, "dense:0");
  EXPECT_EQ(names.Output("y").tensor, "dense/Relu:0");
  EXPECT_THAT([&] { names.Output("block;hiden"); }, ThrowsMessage<Error>(HasSubstr("did you mean block;hidden?")));
}

}  // namespace
}  // namespace tensorctl

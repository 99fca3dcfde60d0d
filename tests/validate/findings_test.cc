// Each finding's code, on a graph where it stays quiet and then on one, close by, where it fires.
#include <gmock/gmock.h>

#include <cmath>

#include "lib/inspect/drawing.h"
#include "lib/inspect/views.h"
#include "lib/validate/report.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

using testing::HasSubstr;
using testing::Not;

class ZerosCheckpoint : public Checkpoint {
 public:
  explicit ZerosCheckpoint(Entries entries) : entries_(std::move(entries)) {}

  const std::string& path() const override { return path_; }
  const Entries& entries() const override { return entries_; }
  Tensor Read(std::string_view key, std::string_view /*slice*/) const override {
    const Entry& entry = entries_.find(key)->second;
    return Tensor::Zeros(entry.dtype, entry.shape);
  }

 private:
  std::string path_ = "ckpt";
  Entries entries_;
};

class Validate : public testing::Test, public TestGraph {
 protected:
  Validate() { Input("x", DType::kFloat32, {kUnknownDim, 2}); }

  Examination Check(const std::string& output, const std::vector<std::string>& shapes = {}) const {
    const Names names(model);
    const std::vector<Endpoint> outputs{{output, output + ":0"}};
    Examination examination = Examine(names, outputs, OpenFeeds(names, outputs, {}, shapes));
    CheckThoroughly(names, name_pattern, examination);
    return examination;
  }

  // Between spaces.
  std::string Codes(const std::string& output, const std::vector<std::string>& shapes = {}) const {
    std::string codes;
    for (const Finding& finding : Check(output, shapes).findings) codes += (codes.empty() ? "" : " ") + finding.code;
    return codes;
  }

  std::string Message(const std::string& output) const { return Check(output).findings.at(0).message; }
  std::string Zeros(const Shape& shape) { return Const(Tensor::Zeros(DType::kFloat32, shape)); }
  std::string Reshape(const std::string& x, std::vector<int32_t> dims) {
    return Op("Reshape", {x, Const(Tensor::Vector(std::move(dims)))});
  }
  std::string Variable(const std::string& name) {
    return Op("VariableV2", {}, {{"dtype", DType::kFloat32}, {"shape", Shape{2, 2}}}, name);
  }

  void SetCheckpoint(const std::vector<std::string>& keys, const Shape& shape = {2, 2}) {
    Checkpoint::Entries entries;
    for (const std::string& key : keys) entries[key] = {DType::kFloat32, shape};
    model.checkpoint = std::make_shared<ZerosCheckpoint>(entries);
  }

  std::string name_pattern;
};

TEST_F(Validate, Structure) {
  EXPECT_EQ(Codes(Op("Relu", {"x"})), "");
  EXPECT_EQ(Codes("nowhere"), "unknown-name");
  EXPECT_EQ(Codes(Op("Relu", {"x", "x"})), "bad-node");
  EXPECT_EQ(Codes(Op("Relu", {"x"}, {{"leak", 0.5F}})), "unknown-attribute");
  EXPECT_EQ(Codes(Op("AddV2", {"x", Int(1)})), "dtype-mismatch");
  EXPECT_EQ(Codes(Op("Neg", {Input("float8", static_cast<DType>(25))})), "unsupported-dtype");
  EXPECT_EQ(Codes(Op("AddV2", {"x", Op("Relu", {"again"})}, {}, "again")), "cycle");
  EXPECT_EQ(Codes(Op("Tanh", {Op("Relu", {"gone"})})), "dangling-input");
  EXPECT_EQ(Check("x").findings.at(0).severity, Severity::kWarning);
}

TEST_F(Validate, Loops) {
  const std::string enter = Op("Enter", {Int(0)}, {{"frame_name", Text("f")}});
  Op("Merge", {enter, "next"}, {}, "i");
  Op("Switch", {"i", Op("LoopCond", {Op("Less", {"i", "i"})})}, {}, "switch");
  const std::string exit = Op("Exit", {"switch"});
  Op("NextIteration", {"switch:1"}, {}, "next");
  EXPECT_EQ(Codes(exit), "");
  Node& entrance = *std::ranges::find(model.graph.nodes, enter, &Node::name);
  entrance = {.name = enter, .op = "Identity", .inputs = entrance.inputs};
  EXPECT_THAT(Codes(exit), HasSubstr("bad-loop"));
}

TEST_F(Validate, UnsupportedOpsAreErrorsOnlyIfNeeded) {
  EXPECT_EQ(Codes("x"), "");
  EXPECT_EQ(Codes(Op("Relu", {Op("Mystery", {"x"})})), "unsupported-op");
  EXPECT_EQ(Codes("x"), "unused-unsupported-op");
}

TEST_F(Validate, Signatures) {
  Op("Relu", {"x"}, {}, "y");
  model.signatures = {
      {.key = "serving_default", .inputs = {{"in", "x:0"}}, .outputs = {{"out", "y:0", DType::kFloat32, {5, 2}}}}};
  EXPECT_EQ(Codes("y"), "");
  model.signatures[0].outputs[0].shape = {5, 3};
  EXPECT_EQ(Codes("y"), "signature-mismatch");
  model.signatures[0].outputs[0].tensor = "z:0";
  EXPECT_EQ(Codes("y"), "broken-signature");
}

TEST_F(Validate, Files) {
  const std::string path = Const(Tensor::Scalar(std::string("words.txt")));
  model.assets[path + ":0"] = "testdata/op_signatures.txt";
  EXPECT_EQ(Codes(path), "");
  model.assets[path + ":0"] = "testdata/words.txt";
  EXPECT_EQ(Codes(path), "missing-asset");
  model.assets.clear();
  Op("ReadFile", {path});
  EXPECT_THAT(Codes("x"), HasSubstr("file-access"));
}

TEST_F(Validate, MismatchesAreTracedAndDoNotCascade) {
  EXPECT_EQ(Codes(Op("MatMul", {"x", Zeros({2, 4})}), {"x=7x2"}), "");
  EXPECT_EQ(Codes("x", {"x=7x3"}), "bad-feed");
  const std::string weights = Zeros({3, 4});
  const std::string matmul = Op("MatMul", {"x", weights});
  EXPECT_EQ(Codes(Op("MatMul", {matmul, weights})), "shape-mismatch");
  EXPECT_THAT(Message(matmul), HasSubstr("[?,2] from x, float32 [3,4] from " + weights));
}

TEST_F(Validate, Reshapes) {
  const std::string image = Input("image", DType::kFloat32, {kUnknownDim, 4, 5, 6});
  EXPECT_EQ(Codes(Reshape(image, {-1, 20, 2, 3})), "");
  EXPECT_EQ(Codes(Reshape(image, {-1, 60, 2})), "");
  EXPECT_EQ(Codes(Reshape(image, {-1, 6, 20})), "reshape-mixes-axes");
  EXPECT_EQ(Codes(Reshape(Zeros({2, 4}), {4, 2})), "reshape-mixes-axes");
  EXPECT_EQ(Codes(Reshape(image, {1, 120})), "fixed-batch-size");
  EXPECT_EQ(Codes(Input("batch", DType::kFloat32, {32, 2})), "fixed-batch-size");
}

TEST_F(Validate, Broadcasts) {
  const std::string labels = Input("labels", DType::kFloat32, {kUnknownDim});
  EXPECT_EQ(Codes(Op("Sub", {Op("ExpandDims", {labels, Int(1)}), labels})), "");
  EXPECT_EQ(Codes(Op("Sub", {Op("MatMul", {"x", Zeros({2, 1})}), labels})), "outer-broadcast");
}

TEST_F(Validate, Names) {
  Op("Relu", {"x"}, {}, "net/relu-1.a");
  name_pattern = "x|net/.*";
  EXPECT_EQ(Codes("x"), "");
  name_pattern = "net/.*";
  EXPECT_EQ(Codes("x"), "name-pattern");
  name_pattern.clear();
  for (const auto& [name, code] :
       {std::pair("net/relu 1", "illegal-name"), {"X", "names-differ-in-case"}, {"x", "duplicate-name"}}) {
    model.graph.nodes.back().name = name;
    EXPECT_EQ(Codes("x"), code);
  }
}

TEST_F(Validate, Checkpoints) {
  const std::string y = Op("MatMul", {Op("MatMul", {"x", Variable("tower/net/a")}), Variable("tower/net/b")});
  EXPECT_EQ(Codes(y), "");
  SetCheckpoint({"tower/net/a", "tower/net/b"});
  EXPECT_EQ(Codes(y), "");
  SetCheckpoint({"tower/net/a", "tower/net/b"}, {2, 3});
  EXPECT_EQ(Codes(y), "checkpoint-mismatch checkpoint-mismatch");
  SetCheckpoint({"model/net/a", "model/net/b"});
  EXPECT_EQ(Codes(y), "checkpoint-lacks-variable");
  EXPECT_THAT(Message(y), HasSubstr(R"("tower/" to "model/" would match 2 variables)"));
  model.checkpoint = nullptr;
  model.restore_op = "save/restore_all";
  EXPECT_EQ(Codes(y), "missing-checkpoint");
}

TEST_F(Validate, Sharing) {
  const std::string first = Op("MatMul", {"x", Variable("dense/w")});
  const std::string stacked = Op("MatMul", {first, Variable("dense_1/w")});
  EXPECT_EQ(Codes(stacked), "");
  const std::string beside = Op("MatMul", {Input("other", DType::kFloat32, {kUnknownDim, 2}), Variable("dense_2/w")});
  EXPECT_EQ(Codes(Op("Sub", {first, beside})), "unshared-variable");
  SetCheckpoint({"dense/w"});
  EXPECT_EQ(Codes(stacked), "checkpoint-lacks-variable unshared-variable");
}

TEST_F(Validate, TrainingMode) {
  const std::string ones = Zeros({2});
  const auto norm = [&](const std::string& x, bool trains) {
    return Op("FusedBatchNorm", {x, ones, ones, ones, ones}, {{"is_training", trains}});
  };
  const std::string image = Input("image");
  EXPECT_EQ(Codes(norm(image, false)), "");
  EXPECT_EQ(Codes(norm(Op("Switch", {image, Input("training", DType::kBool)}) + ":1", true)), "");
  EXPECT_EQ(Codes(norm(norm(image, true), true)), "training-mode");
  const auto norm_of_rows = [&](int32_t batch) {
    const std::string rows = Op("Reshape", {image, Const(Tensor::Vector<int32_t>({batch, 2, -1, 1}))});
    return Op("FusedBatchNorm", {rows, ones, ones, ones, ones}, {{"is_training", true}, {"data_format", Text("NCHW")}});
  };
  EXPECT_EQ(Codes(norm_of_rows(1)), "");
  EXPECT_EQ(Codes(norm_of_rows(8)), "training-mode");

  const std::string noise = Op("RandomUniform", {Op("Shape", {"x"})}, {{"dtype", DType::kFloat32}});
  EXPECT_EQ(Codes(Op("Floor", {Op("Add", {Const(1.0F), noise})})), "");
  EXPECT_EQ(Codes(Op("Floor", {Op("Add", {Const(0.5F), noise})})), "dropout-active");
  EXPECT_EQ(Codes(Op("GreaterEqual", {noise, Const(0.1F)})), "dropout-active");
}

TEST_F(Validate, Weights) {
  EXPECT_EQ(Codes(Op("Maximum", {"x", Const(-INFINITY)})), "");
  EXPECT_EQ(Codes(Op("Mul", {"x", Const(Tensor::Vector<float>({1, NAN}))})), "non-finite-weights");
}

TEST_F(Validate, WritesSarif) {
  const std::string y = Op("Relu", {"gone"}, {}, "y");
  model.graph.nodes.back().line = 12;
  const Report report{.file = "my model.pbtxt", .findings = Check(y).findings};
  std::string sarif = ReportSarif({&report, 1});
  std::erase(sarif, ' ');
  EXPECT_THAT(sarif, HasSubstr(R"("ruleId":"dangling-input","level":"error")"));
  EXPECT_THAT(sarif, HasSubstr(R"({"uri":"my%20model.pbtxt"},"region":{"startLine":12})"));
}

using Inspect = Validate;

TEST_F(Inspect, CountsParametersAndFlopsByScope) {
  const std::string hidden = Op("MatMul", {"x", Variable("net/first/w")}, {}, "net/first/MatMul");
  const Examination examination = Check(Op("MatMul", {hidden, Variable("net/second/w")}, {}, "net/second/MatMul"));
  Inspection out;
  model.path = "it's.pb";
  const std::vector<Cost> costs = CostsByNode(examination);
  AddOverview(Names(model), examination, costs, {}, out);
  AddScopes(examination.flow, costs, 2, out);
  EXPECT_THAT(out.text, HasSubstr(R"(tensorctl run 'it'\''s.pb' --feed x=x.npy)"));
  EXPECT_THAT(out.text, testing::ContainsRegex("\n    net +[0-9] +8 +16\n      first +[0-9] +4 +8\n"));
  EXPECT_THAT(DrawAsDot(examination, 1), HasSubstr("MatMul ×2"));
  EXPECT_THAT(DrawAsDot(examination, 2), HasSubstr(R"(n1 -> n2 [label=" ?×2"])"));
}

TEST_F(Inspect, KeepsNamesAsText) {
  const Examination examination = Check(Op("Relu", {"x"}, {}, "<b>\"\x1b[2J\n\\N"));
  Inspection out;
  AddOverview(Names(model), examination, CostsByNode(examination), {}, out);
  EXPECT_THAT(out.text, HasSubstr(R"(\x1b[2J\x0a)"));
  const std::string dot = DrawAsDot(examination, 0);
  EXPECT_THAT(dot, HasSubstr(R"(&#60;b&#62;&#34;\\x1b[2J\\x0a\\N)"));
  EXPECT_THAT(dot, Not(HasSubstr("\x1b")));
}

}  // namespace
}  // namespace tensorctl

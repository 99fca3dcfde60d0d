// A name or label from a model or a data file is never markup, a formula, an escape sequence or a line of its own.
#include <filesystem>

#include "lib/base/input_file.h"
#include "lib/base/text.h"
#include "lib/codecs/json.h"
#include "lib/codecs/zip.h"
#include "tests/cli/program.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// Its last word shows that an output has the name at all.
constexpr const char* kOdd = "=<script>\"&\x1b]0;t\a\u009b\n##odd";

class NamesAsText : public ProgramTest {
 protected:
  void SetUp() override {
    ProgramTest::SetUp();
    PutGraph("odd.pb", "Softmax");
    PutGraph("other.pb", "Relu");
    PutGraph("unknown.pb", kOdd);
    PutKerasModel("keras.json", "ReLU");
    PutKerasModel("custom.json", kOdd);
    Put("plain.json", R"({"tensorctl_graph": 1, "outputs": {"y": "y"}, "nodes": [
        {"id": "x", "op": "placeholder", "name": "x", "dtype": "float32", "shape": [null, 2]},
        {"id": "y", "op": "Softmax", "inputs": ["x"]}]})");
    // A label takes one line of its file.
    Put("labels.txt", fmt::format("{}\nplain\n", label_));
    Put("rows.jsonl",
        fmt::format("{}\n{}\n{}\n", Json{{"id", kOdd}, {"x", {1, 0}}, {kOdd, kOdd}, {"truth", label_}}.dump(),
                    Json{{"id", "b"}, {"x", {0, 1}}, {kOdd, kOdd}, {"truth", label_}}.dump(),
                    Json{{"id", kOdd}, {"x", kOdd}, {"truth", "plain"}}.dump()));
    Put("columns.jsonl", Json{{kOdd, {1, 0}}, {"z", 1}}.dump());
    Put(fmt::format("items/{0}/{0}.json", kOdd), "[1, 0]");
    Put(fmt::format("items/plain/{}.json", kOdd), kOdd);
    Put("items.zip", EncodeZip({{fmt::format("{}.json", kOdd), "no"}}));
    Put("model.zip", EncodeZip({{fmt::format("../{}", kOdd), "no"}}));
    Put("tensors.json", Json{{kOdd, {kOdd}}}.dump());
    Ok("convert tensors.json tensors.npz");
  }

  void PutGraph(std::string_view file, const std::string& op) const {
    TestGraph graph;
    const std::string x = graph.Input(fmt::format("{}/x", kOdd), DType::kFloat32, {kUnknownDim, 2});
    const std::string weights =
        graph.Op("VariableV2", {}, {{"dtype", DType::kFloat32}, {"shape", Shape()}}, fmt::format("{}/w", kOdd));
    graph.Op("Assign", {weights, graph.Const(2)}, {}, weights + "/Assign");
    graph.Op(op, {graph.Op("Mul", {x, weights})}, {{fmt::format("_{}", kOdd), Text(kOdd)}}, fmt::format("{}/y", kOdd));
    graph.model.graph.nodes.back().device = kOdd;
    PutModel(file, graph.model);
  }

  void PutKerasModel(std::string_view file, const std::string& type) const {
    const Json layer = {{"class_name", type}, {"config", {{"name", kOdd}, {"batch_input_shape", {nullptr, 2}}}}};
    Put(file,
        Json{{"class_name", "Sequential"}, {"config", {{"name", kOdd}, {"layers", Json::array({layer})}}}}.dump());
  }

  static void ExpectText(const std::string& output, const std::string& source) {
    EXPECT_THAT(output, AllOf(HasSubstr("odd"), Not(HasSubstr("\x1b]")), Not(HasSubstr("\a")), Not(HasSubstr("\u009b")),
                              Not(HasSubstr("\n##"))))
        << source;
  }

  std::string Written(const std::string& command, const std::string& file) const {
    Call(command + file);
    return Get(file);
  }

  const std::string label_ = "=<script>\"&\x1b]0;t\a\u009b odd";
};

TEST_F(NamesAsText, OnATerminal) {
  for (const char* command : {"run odd.pb",
                              "run odd.pb --feed '[[1,2]]'",
                              "run odd.pb --feed '[[1,2]]' --json",
                              "run odd.pb --feed '[[1,2]]' --fetch nothing",
                              "run odd.pb --feed '[[1,2]]' --expect tensors.json",
                              "run odd.pb --feed '[[3e38,2]]' --check-numerics",
                              "run odd.pb --feed '[[1,2]]' --dump-after dead-branches",
                              "run unknown.pb --feed '[[1,2]]'",
                              "run model.zip",
                              "run plain.json --feed '[[1,2]]' --top-k 2 --labels labels.txt",
                              "run plain.json --feed tensors.json",
                              "run plain.json --each rows.jsonl --top-k 1 --labels labels.txt",
                              "run plain.json --each columns.jsonl",
                              "run plain.json --each items",
                              "run plain.json --each items.zip",
                              "eval plain.json --each rows.jsonl --truth truth --labels labels.txt",
                              "eval plain.json --each items --truth folders",
                              "validate odd.pb --name-pattern a",
                              "validate unknown.pb custom.json",
                              "validate unknown.pb --format sarif",
                              "inspect odd.pb --scopes --variables",
                              "inspect odd.pb --json",
                              "inspect unknown.pb --ops",
                              "inspect odd.pb --node y",
                              "inspect keras.json",
                              "inspect custom.json",
                              "inspect tensors.npz",
                              "bench odd.pb --runs 1 --profile",
                              "bench keras.json --runs 1 --profile",
                              "diff odd.pb other.pb",
                              "diff odd.pb other.pb --feed '[[1,2]]'",
                              "convert unknown.pb out.onnx",
                              "convert odd.pb out.tflite --quantize weights",
                              "convert odd.pb - --to pbtxt",
                              "convert odd.pb - --to json"}) {
    const Outcome outcome = AtTerminal(fmt::format("tensorctl {}", command));
    EXPECT_LE(outcome.status, 4) << command;
    ExpectText(outcome.out, command);
  }
}

TEST_F(NamesAsText, InDrawings) {
  std::vector<std::pair<std::string, std::string>> drawings = {
      {"eval plain.json --each rows.jsonl --truth truth --labels labels.txt --svg ", "matrix.svg"}};
  for (const char* model : {"odd.pb", "odd.pb --depth 1", "unknown.pb", "keras.json", "custom.json"}) {
    drawings.emplace_back(fmt::format("inspect {} -o ", model), "graph.dot");
    if (std::system("command -v dot >/dev/null") == 0) drawings.emplace_back(drawings.back().first, "graph.svg");
  }
  for (const auto& [command, file] : drawings) {
    const std::string drawing = Written(command, file);
    ExpectText(drawing, command + file);
    EXPECT_THAT(drawing, AllOf(Not(HasSubstr("<script")), Not(ContainsRegex("&[^#a-z]")))) << command;
  }
}

TEST_F(NamesAsText, InCsv) {
  for (const std::string command :
       {"run odd.pb --each items -o ", "run plain.json --each rows.jsonl --top-k 1 --labels labels.txt -o ",
        "run plain.json --each rows.jsonl --keep truth -o ", "run plain.json --each rows.jsonl --keep '*' -o "}) {
    EXPECT_THAT(Written(command, "out.csv"), AllOf(HasSubstr("'=<script>\"\"&"), Not(ContainsRegex("(^|\n|,)\"?="))))
        << command;
    std::filesystem::remove(Path("out.csv"));
  }
}

}  // namespace
}  // namespace tensorctl

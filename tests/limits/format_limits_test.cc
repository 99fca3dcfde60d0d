// The limits that belong to one format of models or of data.
#include <sys/resource.h>
#include <tflite_generated.h>

#include <csignal>
#include <filesystem>

#include "lib/base/child_process.h"
#include "lib/codecs/json.h"
#include "lib/codecs/wav.h"
#include "lib/codecs/wire.h"
#include "lib/formats/checkpoint/table.h"
#include "lib/formats/onnx/schema.h"
#include "tests/cli/program.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

// A Keras 2 model that calls `layer` that many times, each on the last one's result.
Json CallingModel(Json layer, int calls) {
  const std::string name = layer["config"]["name"];
  const int first = layer["class_name"] == "Functional" ? 1 : 0;  // A model's own inputs count as its first call.
  layer["name"] = name;
  for (int i = 0; i < calls; ++i) {
    const Json source = i == 0 ? Json{"x", 0, 0} : Json{name, first + i - 1, 0};
    layer["inbound_nodes"].push_back(Json::array({source}));
  }
  Json model = ParseJson(R"({"class_name": "Functional", "config": {"input_layers": [["x", 0, 0]], "layers": [
      {"class_name": "InputLayer", "name": "x", "config": {"name": "x", "batch_input_shape": [null, 1]}}]}})");
  model["config"]["name"] = "m";
  model["config"]["layers"].push_back(layer);
  model["config"]["output_layers"] = Json::array({{name, first + calls - 1, 0}});
  return model;
}

std::string NestedKerasModel(int depth, int calls) {
  Json model = ParseJson(R"({"class_name": "ReLU", "config": {"name": "relu"}})");
  for (int i = 0; i < depth; ++i) model = CallingModel(model, calls);
  return model.dump();
}

// Both branches of each subgraph's IF are the next subgraph; without `doubles`, one is the last, which has `negations`.
std::string NestedTfliteModel(int depth, bool doubles, int negations = 1) {
  namespace schema = tflite::schema;
  flatbuffers::FlatBufferBuilder builder;
  const auto ints = [&](const std::vector<int32_t>& values) { return builder.CreateVector(values); };
  const auto flag = [&] { return schema::CreateTensor(builder, ints({1}), schema::TensorType::BOOL); };
  std::vector<flatbuffers::Offset<schema::Subgraph>> subgraphs;
  for (int i = 0; i <= depth; ++i) {
    std::vector<flatbuffers::Offset<schema::Operator>> operators;
    if (i < depth) {
      const auto branches = schema::CreateIfOptions(builder, i + 1, doubles ? i + 1 : depth).Union();
      operators = {schema::CreateOperator(builder, 0, ints({0, 0}), ints({1}), schema::Options::IfOptions, branches)};
    } else {
      operators.assign(negations, schema::CreateOperator(builder, 1, ints({0}), ints({1})));
    }
    subgraphs.push_back(schema::CreateSubgraph(builder, builder.CreateVector(std::vector{flag(), flag()}), ints({0}),
                                               ints({1}), builder.CreateVector(operators)));
  }
  const std::vector codes = {schema::CreateOperatorCode(builder, 0, 0, 1, schema::Builtin::IF),
                             schema::CreateOperatorCode(builder, 0, 0, 1, schema::Builtin::LOGICAL_NOT)};
  builder.Finish(schema::CreateModel(builder, 3, builder.CreateVector(codes), builder.CreateVector(subgraphs)), "TFL3");
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

class FormatLimits : public ProgramTest {
 protected:
  void SetUp() override {
    ProgramTest::SetUp();
    for (const char* folder : {"keras", "tfjs"})
      std::filesystem::copy("testdata/"s + folder, Path(folder), std::filesystem::copy_options::recursive);
    TestGraph echo;
    echo.Op("Identity", {echo.Input("x")}, {}, "y");
    PutModel("echo.pb", echo.model);
  }

  std::string RefusedFile(const std::string& command, const std::string& name, std::string_view content,
                          int status = 3) const {
    Put(name, content);
    return RefusedAtOnce(command + name, status);
  }

  void Replace(const std::string& file, std::string_view old, std::string_view with) const {
    std::string content = Get(file);
    Put(file, content.replace(content.find(old), old.size(), with));
  }
};

TEST_F(FormatLimits, KerasModelsAreBoundedInDepthAndCalls) {
  Put("model.json", NestedKerasModel(4, 2));
  EXPECT_THAT(Ok("run model.json --feed '[[-1]]'"), HasSubstr("[[0.0]]"));
  EXPECT_THAT(RefusedFile("run ", "model.json", NestedKerasModel(33, 1)), HasSubstr("nested more than 32 deep"));
  EXPECT_THAT(RefusedFile("run ", "model.json", NestedKerasModel(8, 10)), HasSubstr("limit of 100000 calls"));
}

TEST_F(FormatLimits, TfliteModelsAreBoundedInDepthAndOperators) {
  Put("model.tflite", NestedTfliteModel(4, true));
  EXPECT_THAT(Ok("run model.tflite --feed '[true]'"), HasSubstr("[false]"));
  EXPECT_THAT(RefusedFile("run ", "model.tflite", NestedTfliteModel(65, false)), HasSubstr("more than 64 deep"));
  EXPECT_THAT(RefusedFile("run ", "model.tflite", NestedTfliteModel(40, true)), HasSubstr("limit of 20000 uses"));
  EXPECT_THAT(RefusedFile("run ", "model.tflite", NestedTfliteModel(8, true, 1000)),
              HasSubstr("limit of 200000 operators"));
}

TEST_F(FormatLimits, OnnxGraphsAreBoundedInDepth) {
  using namespace onnx;
  std::string graph;
  for (int i = 0; i < 1000; ++i) {
    const std::string branch = WireWriter().Put(kAttributeName, "then_branch").Put(kAttributeGraph, graph).Take();
    graph = WireWriter().Put(kGraphNode, WireWriter().Put(kOpType, "If").Put(kNodeAttribute, branch).Take()).Take();
  }
  const std::string opset = WireWriter().Put(kOpsetVersion, kDefaultOpset).Take();
  const std::string model = WireWriter().Put(kIrVersion, 9).Put(kModelGraph, graph).Put(kOpsetImport, opset).Take();
  EXPECT_THAT(RefusedFile("run ", "model.onnx", model), HasSubstr("nested more than 64 deep"));
}

TEST_F(FormatLimits, AnHdf5FileIsBoundedInObjects) {
  EXPECT_THAT(RefusedAtOnce("run keras/stored/many.tar.zst"), HasSubstr("limit of 262144 groups and datasets"));
}

TEST_F(FormatLimits, AKerasArchiveCannotClaimMoreThanDeflateGives) {
  constexpr size_t kStatedSize = 24;
  std::string archive = Get("keras/tagger.keras");
  archive.replace(archive.rfind("PK\1\2") + kStatedSize, 4, Fixed32Bytes(2'000'000'000));
  EXPECT_THAT(RefusedFile("run ", "model.keras", archive), HasSubstr("the limit is 1032 times its size"));
}

TEST_F(FormatLimits, TfjsWeightsMustBeInTheirShards) {
  Replace("tfjs/model.json", R"("shape": [2])", R"("shape": [2000000000])");
  EXPECT_THAT(RefusedAtOnce("run tfjs"), HasSubstr("it needs 2000000000 bytes"));
  Replace("tfjs/model.json", R"("weights.bin")", R"("weights.bin", "./weights.bin")");
  EXPECT_THAT(RefusedAtOnce("run tfjs"), HasSubstr("names the shard ./weights.bin twice"));
}

TEST_F(FormatLimits, ACheckpointsTensorsMustBeInItsShards) {
  constexpr int64_t kCount = 1'000'000'000;
  const std::string shape = WireWriter().Put(2, WireWriter().Put(1, kCount).Take()).Take();
  const std::string entry = WireWriter().Put(1, 1).Put(2, shape).Put(5, 4 * kCount).Take();
  Put("big.index", EncodeTable({{"", WireWriter().Put(1, 1).Take()}, {"w", entry}}));
  Put("big.data-00000-of-00001", "1234");
  EXPECT_THAT(RefusedAtOnce("convert big.index out.npz"), HasSubstr("truncated"));
}

TEST_F(FormatLimits, RecordsAndSamplesMustBeInTheirFiles) {
  const std::string length = Fixed32Bytes(4'000'000'000) + Fixed32Bytes(0);
  EXPECT_THAT(
      RefusedFile("run echo.pb --each ", "rows.tfrecord", length + Fixed32Bytes(Checksum().Add(length).Masked())),
      HasSubstr("the file ends inside record 0"));
  std::string wav = EncodeWav({Tensor::Zeros(DType::kFloat32, {4, 1}), 8000});
  wav.replace(wav.find("data") + 4, 4, Fixed32Bytes(2'000'000'000));
  EXPECT_THAT(RefusedFile("run echo.pb --feed x=", "clip.wav", wav), HasSubstr("has 8 of its 2000000000 bytes"));
}

TEST_F(FormatLimits, AnImageIsBoundedInSamples) {
  const std::string size = "0u0u";  // 30,000 by 30,000.
  const std::string gif = "GIF89a" + size + "\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0"s + size + "\0\2\2D\1\0;"s;
  EXPECT_THAT(RefusedFile("run echo.pb --feed x=", "wide.gif", gif), HasSubstr("2^29 samples"));
}

TEST_F(FormatLimits, AQuoteThatStaysOpenFor16MibIsAStrayOne) {
  std::string rows = "id,x\n\"first,1\n";
  for (int i = 0; i < 17; ++i) rows += std::string(1 << 20, 'a') + ",2\n";
  EXPECT_THAT(RefusedFile("run echo.pb -o out.csv --each ", "rows.csv", rows + "last\",3\n", 1),
              HasSubstr("(line 2): it has a stray quote"));
}

// Whether libhdf5 crashes, loops or notices depends on its version.
TEST_F(FormatLimits, WhatBreaksLibhdf5IsBadInput) {
  for (const char* file : {"crashes.h5", "loops.h5"})
    EXPECT_THAT(RefusedAtOnce("run keras/line.json --checkpoint keras/stored/"s + file), HasSubstr("damaged"));
}

TEST(ChildProcess, GivesNothingIfItCrashesOrLoops) {
  EXPECT_EQ(RunInChildProcess(5, [] { return "listing"s; }), "listing");
  EXPECT_EQ(RunInChildProcess(5, [] { return std::to_string(std::raise(SIGSEGV)); }), std::nullopt);
  EXPECT_EQ(RunInChildProcess(1,
                              [] {
                                while (std::clock() >= 0) continue;
                                return ""s;
                              }),
            std::nullopt);
}

// QEMU accepts such a limit and drops it, since it would bind the emulator too.
bool KeepsLimitsOnAddressSpace() {
  return "kept" == RunInChildProcess(5, [] {
           rlimit limit{};
           getrlimit(RLIMIT_AS, &limit);
           const rlim_t asked = --limit.rlim_cur;
           setrlimit(RLIMIT_AS, &limit);
           getrlimit(RLIMIT_AS, &limit);
           return limit.rlim_cur == asked ? "kept"s : "dropped"s;
         });
}

TEST(ChildProcess, GivesNothingIfItGrows) {
  if (!KeepsLimitsOnAddressSpace()) GTEST_SKIP() << "this system ignores limits on address space";
  const auto grow = [] {
    LimitChildGrowth(1 << 20);
    return std::string(512 << 20, 'x');
  };
  EXPECT_FALSE(RunInChildProcess(5, grow).has_value());
}

}  // namespace
}  // namespace tensorctl

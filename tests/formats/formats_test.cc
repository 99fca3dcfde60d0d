// Every model format, as it is published and as it arrives damaged.
#include <filesystem>
#include <random>

#include "lib/codecs/json_text.h"
#include "lib/codecs/wire.h"
#include "lib/formats/checkpoint/open_checkpoint.h"
#include "lib/formats/checkpoint/table.h"
#include "lib/formats/load_model.h"
#include "lib/formats/proto/graph_proto.h"
#include "lib/formats/tensor_set.h"
#include "tests/cli/program.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::HasSubstr;

using Formats = ProgramTest;

constexpr std::string_view kAwkwardGraph = R"(# A comment.
node { name: "c" op: "Const" device: "/gpu:0" experimental_debug_info { original_node_names: "old" }
  attr { key: "dtype" value { type: DT_FLOAT } }
  attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 4 } }
    float_val: [-0.0, 3.40282347e+38, 1e-45] } } } }
node { name: "n" op: "Unheard" input: "^c"
  attr { key: "a" value { list { } } } attr { key: "b" value { s: "\377\000" } } attr { key: "c" value { i: 0 } }
  attr { key: "d" value { list { i: [-1, 9223372036854775807] f: [nan, -inf] type: DT_FLOAT_REF } } }
  attr { key: "e" value { func { name: "f" attr { key: "T" value { placeholder: "U" } } } } }
  attr { key: "f" value { tensor { dtype: DT_HALF tensor_shape { } half_val: 48128 } } }
  attr { key: "g" value { tensor { dtype: DT_VARIANT tensor_shape { } variant_val { type_name: "x" } } } }
  attr { key: "h" value { tensor { dtype: DT_INT8 tensor_shape { dim { size: 2 } } int_val: [-3, 4] } } } }
library { function { signature { name: "f" input_arg { name: "x" type: DT_INT32 is_ref: true } is_stateful: true }
  ret { key: "y" value: "x" } arg_attr { key: 0 value { } } } gradient { function_name: "f" gradient_func: "g" } }
versions { producer: 27 min_consumer: 12 }
)";

TEST_F(Formats, AGraphSurvivesEveryEncoding) {
  Put("a.txt", kAwkwardGraph);
  for (const char* step : {"a.txt a.pb", "a.pb b.pbtxt", "b.pbtxt c.json", "c.json d.pb"})
    Ok(fmt::format("convert {}", step));
  EXPECT_EQ(Get("d.pb"), Get("a.pb"));
  EXPECT_EQ(EncodeGraph(LoadModel(Path("a.pb")).graph), Get("a.pb"));
  EXPECT_EQ(Ok("run c.json --fetch c"), R"({"c": [-0.0, 3.4028235e+38, 1e-45, 1e-45]})");
  EXPECT_EQ(Ok("diff a.txt c.json"), "no difference");
}

TEST_F(Formats, WhatTextCannotCarryIsReported) {
  Put("a.txt", kAwkwardGraph);
  Ok("convert a.txt a.pb");
  Put("new.pb", Get("a.pb") + WireWriter().Put(99, 1).Take());
  EXPECT_THAT(Call("convert new.pb new.json").err, HasSubstr("cannot carry unknown field 99 of GraphDef"));
}

TEST_F(Formats, TextKeepsItsLinesAndToleratesWindows) {
  Put("a.pb", "\xef\xbb\xbf\r\nnode { name: 'a' op: 'NoOp' }\r\n\r\nnode { name: 'b' op: 'NoOp' }\r\n");
  EXPECT_EQ(LoadModel(Path("a.pb")).graph.nodes.at(1).line, 4);
  Put("typo.pbtxt", "node {\n  inputs: 'a'\n}");
  EXPECT_THAT(Refused("run typo.pbtxt"),
              AllOf(HasSubstr("typo.pbtxt: line 2"), HasSubstr("inputs"), testing::Not(HasSubstr("libprotobuf"))));
}

TEST_F(Formats, JsonFaultsAreFoundAndPlaced) {
  Put("a.json",
      "{\"node\": [{\"name\": \"[null\", \"device\": null,\n\"attr\": {\"a\": {\"list\": {\"f\": [1, null]}}}}]}");
  EXPECT_THAT(Refused("run a.json"), HasSubstr("line 2: a list has a null"));
  Put("a.json", "{\"node\": [\n\n{\"name\": NaN}]}");
  EXPECT_THAT(Refused("run a.json"), AllOf(HasSubstr("line 3"), HasSubstr("need quotes")));
}

TEST_F(Formats, LongTensorsKeepEveryByteInText) {
  Tensor bytes(DType::kUInt8, {3000});
  for (int i = 0; i < bytes.size(); ++i) bytes.mutable_data<uint8_t>()[i] = static_cast<uint8_t>(i * 7);
  TestGraph graph;
  graph.Const(bytes);
  graph.Const(bytes.Part(1, {2999}));
  PutModel("a.pb", graph.model);
  Ok("convert a.pb a.pbtxt");
  std::string text = Get("a.pbtxt");
  Put("hex.pbtxt", text.replace(text.find("\\000"), 4, "\\x00"));
  for (const char* name : {"a.pbtxt", "hex.pbtxt"}) {
    Ok(fmt::format("convert {} b.pb", name));
    EXPECT_EQ(Get("b.pb"), Get("a.pb"));
  }
}

TEST_F(Formats, LargeWeightsStayInTheFile) {
  TestGraph graph;
  graph.Const(Tensor::Zeros(DType::kFloat32, {5000}));
  PutModel("big.pb", graph.model);
  EXPECT_EQ(LoadModel(Path("big.pb")).graph.nodes.at(0).attrs.ConstantValue("value").elements.memory(),
            Memory::kMappedFile);
}

// It begins with a newline and the length of its first node, which can be any character.
TEST_F(Formats, ABinaryGraphThatBeginsLikeTextIsBinary) {
  for (size_t length = 1; length < 130; ++length) {
    TestGraph graph;
    graph.Op("NoOp", {}, {}, std::string(length, 'n'));
    PutModel("graph.pb", graph.model);
    EXPECT_EQ(LoadModel(Path("graph.pb")).format, "binary GraphDef") << length;
    EXPECT_FALSE(ReadIfTensors(Path("graph.pb"))) << length;
  }
}

TEST_F(Formats, ACheckpointIsFoundFromAnyOfItsNames) {
  Put("v2/checkpoint", "model_checkpoint_path: \"C:\\\\training\\\\model.ckpt\"\r\n");
  Put("graph.meta", Get("v2/model.ckpt.meta"));
  for (const char* model :
       {"v1", "v1/model.ckpt", "v1/model.ckpt.meta", "v2/", "v2/model.ckpt", "v2/model.ckpt.index",
        "v2/model.ckpt.data-00000-of-00001", "graph.meta --checkpoint v2", "graph.meta --checkpoint v1",
        "graph.meta --checkpoint v2/checkpoint", "graph.meta --checkpoint v2/model.ckpt.index"}) {
    EXPECT_EQ(Ok(fmt::format("run {} --feed '[[0,1,0,1]]' --fetch y --fetch words", model)),
              R"({"y": [[22.0, 34.0, 46.0]], "words": ["one", "", "three"]})");
  }
  EXPECT_THAT(Refused("run graph.meta --feed '[[0,1,0,1]]'"), HasSubstr("--checkpoint"));
}

TEST_F(Formats, AnOldCheckpointMayBeSharded) {
  for (const char* model : {"sharded", "sharded/model.ckpt.meta"})
    EXPECT_EQ(Ok(fmt::format("run {}", model)), R"({"y:0": [33.0, 44.0]})");
}

TEST_F(Formats, ATablesBlockMayBeCompressed) {
  // Snappy's 52 bytes: five as they stand, 39 copies of the last of those, and the eight that end a block.
  const std::string block = "\x34\x10\0\1\x28kv\x9a\1\0\x1c\0\0\0\0\1\0\0\0"s + '\1';
  // A table of the same length lends its index and footer.
  std::string table = EncodeTable({{"", std::string(8, ' ')}});
  table.replace(0, block.size() + 4, block + Fixed32Bytes(Checksum().Add(block).Masked()));
  std::map<std::string, std::string> entries;
  ForEachTableEntry(Bytes::Of(table),
                    [&](std::string_view key, const Bytes& value) { entries.emplace(key, value.view); });
  EXPECT_THAT(entries, testing::ElementsAre(testing::Pair("k", std::string(40, 'v'))));
}

TEST_F(Formats, ASparseTensorInASignatureIsThreeKeys) {
  EXPECT_EQ(Ok("run sparse --feed 'x/indices=[[0,1],[1,2]]' --feed 'x/values=[1,2]' --feed 'x/dense_shape=[3,3]'"),
            R"({"sums": [1.0, 2.0, 0.0], "twice/dense_shape": [3, 3], "twice/indices": [[0, 1], [1, 2]], )"
            R"("twice/values": [2.0, 4.0]})");
}

TEST_F(Formats, AnySliceOfAPartitionedVariableCanBeRead) {
  for (const char* folder : {"v1", "v2"}) {
    const auto checkpoint = OpenCheckpoint(Path(folder));
    EXPECT_EQ(JsonTensor(checkpoint->Read("net/w", "4 3 1,2:1,2")), "[[4.0, 5.0], [7.0, 8.0]]");
    EXPECT_EQ(checkpoint->Read("net/w", "").shape(), (Shape{4, 3}));
    EXPECT_THROW(checkpoint->Read("net/w", "4 3 3,2:-"), Error);
    EXPECT_THROW(checkpoint->Read("net/w", "5 3 -:-"), Error);
  }
}

TEST_F(Formats, ADamagedCheckpointIsRefused) {
  const std::string shard = "v2/model.ckpt.data-00000-of-00001";
  std::string data = Get(shard);
  data[1] ^= 1;
  Put(shard, data);
  EXPECT_THAT(Refused("run v2 --fetch net/b"), AllOf(HasSubstr("bias"), HasSubstr("checksum")));
  Put(shard, data.substr(0, 5));
  EXPECT_THAT(Refused("run v2 --fetch net/b"), HasSubstr("truncated"));
}

TEST_F(Formats, ASavedModelIsFoundInEveryLayout) {
  Put("served/10/unfinished", "");
  Put("served/3/saved_model.pb", "an older version");
  for (const char* model : {"served", "served/7/", "served/7/saved_model.pb", "served/7/variables/variables.index",
                            "served --tags serve"}) {
    EXPECT_EQ(Ok(fmt::format("run {} --feed n=5 --feed negate=false", model)), R"({"power": 32.0})");
  }
  EXPECT_THAT(Refused("run served --tags train"), HasSubstr("--tags serve"));
}

TEST_F(Formats, JsonFeaturesAreTypedByTheGraph) {
  EXPECT_EQ(Ok(R"(run served --signature lookup --feed 'examples=[{"word": "blue", "weight": 3}, {"word": "pink"}]')"),
            R"({"id": [2, -1], "weight": [3.0, 1.0]})");
  EXPECT_EQ(Ok(R"(run served --signature lookup --fetch id --feed 'examples={"word": "green"}')"), R"({"id": [1]})");
  EXPECT_THAT(Refused(R"(run served --signature lookup --feed 'examples={"wrod": "red"}')"),
              HasSubstr("it parses weight, word"));
}

std::string TfjsModel(std::string_view shards) {
  const auto constant = [](std::string_view name, std::string_view dtype) {
    return fmt::format(R"({{"name": "{0}", "op": "Const", "attr": {{"dtype": {{"type": "{1}"}},
        "value": {{"tensor": {{"dtype": "{1}", "tensorShape": {{"dim": [{{"size": "2"}}]}}}}}}}}}})",
                       name, dtype);
  };
  return fmt::format(R"({{"format": "graph-model", "modelTopology": {{"node": [{}, {}, {},
      {{"name": "table", "op": "Placeholder", "attr": {{"dtype": {{"type": "DT_RESOURCE"}}}}}},
      {{"name": "missing", "op": "Const", "attr": {{"dtype": {{"type": "DT_INT64"}},
         "value": {{"tensor": {{"dtype": "DT_INT64", "int64Val": ["-1"]}}}}}}}},
      {{"name": "found", "op": "LookupTableFindV2", "input": ["table", "s", "missing"]}}]}},
    "modelInitializer": {{"node": [{}, {},
      {{"name": "t", "op": "HashTableV2", "attr": {{"key_dtype": {{"type": "DT_STRING"}}, "value_dtype": {{"type": "DT_INT64"}}}}}},
      {{"name": "fill", "op": "LookupTableImportV2", "input": ["t", "s", "i"]}},
      {{"name": "out", "op": "Identity", "input": ["t", "^fill"]}}]}},
    "initializerSignature": {{"outputs": {{"out": {{"name": "out:0", "resourceId": 4}}}}}},
    "signature": {{"inputs": {{"table": {{"name": "table:0", "resourceId": 4}}}},
                  "outputs": {{"scaled": {{"name": "q:0"}}, "wide": {{"name": "found:0"}}}}}},
    "weightsManifest": [{{"paths": [{}], "weights": [
      {{"name": "q", "shape": [2], "dtype": "float32", "quantization": {{"dtype": "uint8", "scale": 0.5, "min": -1}}}},
      {{"name": "i", "shape": [2], "dtype": "int32"}}, {{"name": "s", "shape": [2], "dtype": "string"}}]}}]}})",
                     constant("q", "DT_FLOAT"), constant("i", "DT_INT64"), constant("s", "DT_STRING"),
                     constant("i", "DT_INT64"), constant("s", "DT_STRING"), shards);
}

TEST_F(Formats, TfjsWeightsSpanShardsAndFillTables) {
  Put("web/1.bin", "\0\5\7\0"s);
  Put("web/2.bin", "\0\0\xfe\xff\xff\xff\1\0\0\0x\2\0\0\0yz"s);
  Put("web/model.json", TfjsModel(R"("1.bin", "2.bin")"));
  EXPECT_EQ(Ok("run web"), R"({"scaled": [-1.0, 1.5], "wide": [7, -2]})");
  Put("web/model.json", TfjsModel(R"("1.bin", "2.bin", "./1.bin")"));
  EXPECT_THAT(Refused("run web"), HasSubstr("names the shard ./1.bin twice"));
  Put("web/model.json", TfjsModel(R"("1.bin")"));
  EXPECT_THAT(Refused("run web"), HasSubstr("weight i: its shards are truncated"));
}

TEST_F(Formats, TfjsShardsStayInsideTheModelsFolder) {
  Put("private", std::string(64, '\0'));
  Put("web/model.json", TfjsModel(R"("../private")"));
  EXPECT_THAT(Refused("run web"), HasSubstr("outside its folder"));
  std::filesystem::create_symlink(Path("private"), Path("web/link.bin"));
  Put("web/model.json", TfjsModel(R"("link.bin")"));
  EXPECT_THAT(Refused("run web"), HasSubstr("leads out of its folder"));
}

TEST_F(Formats, OtherFilesAreNamedForWhatTheyAre) {
  struct Wrong {
    std::string content;
    const char* named;
    int status = 3;
  };
  const Wrong files[] = {
      {"", "empty"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"},
      {"\n<!DOCTYPE html><html>", "HTML"},
      {"\x1f\x8b\x08", "gzip"},
      {"PK\3\4 saved_model.pb", "zip archive"},
      {Get("v2/model.ckpt.meta").substr(0, 999), "truncated"},
      {Get("v2/model.ckpt.index"), "a checkpoint"},
      {"# SSD\nmodel { ssd { } }", "object-detection pipeline config"},
      {"item { id: 1 }", "label map"},
      {"\x89HDF\r\n\x1a\n", "HDF5 file is truncated"},
      {"PK\3\4 config.json model.weights.h5", "truncated or damaged zip"},
      {R"({"format": "layers-model", "modelTopology": {}})", "not a valid Keras model"},
      {"\x1c\0\0\0TFL3"s, "TFLite model, but is damaged"},
      {"\x08\x07\x12\x02pt\x3a\x00"s, "ONNX", 4},
      {"PK\3\4 archive/data.pkl", "PyTorch", 4},
      {"\x18\0\0\0\0\0\0\0{\"w\": {\"dtype\": \"F32\"}}"s, "safetensors", 4},
  };
  for (const Wrong& file : files) {
    Put("model.pb", file.content);
    EXPECT_THAT(Refused("run model.pb", file.status), HasSubstr(file.named));
  }
  Put("lone.data-00000-of-00001", "1234");
  EXPECT_THAT(Refused("run lone.data-00000-of-00001"), HasSubstr("a shard of a checkpoint"));
}

TEST_F(Formats, DamageIsAnErrorAndNeverACrash) {
  std::mt19937 random(1);
  int refusals = 0;
  for (const char* name : {"v1/model.ckpt", "v2/model.ckpt.index", "v2/model.ckpt.meta", "served/7/saved_model.pb"}) {
    const std::string original = Get(name);
    for (int round = 0; round < 150; ++round) {
      std::string damaged = round % 3 == 0 ? original.substr(0, 1 + random() % original.size()) : original;
      for (int i = 0; i < 3; ++i) damaged[random() % damaged.size()] = static_cast<char>(random());
      Put(name, damaged);
      try {
        const Model model = LoadModel(Path(name));
        for (const auto& entry : model.checkpoint ? model.checkpoint->entries() : Checkpoint::Entries())
          model.checkpoint->Read(entry.first, "");
      } catch (const Error& error) {
        EXPECT_NE(error.kind(), ErrorKind::kInternal) << error.what();
        ++refusals;
      }
    }
    Put(name, original);
  }
  EXPECT_GT(refusals, 200);
}

}  // namespace
}  // namespace tensorctl

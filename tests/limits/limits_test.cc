// A small file that asks for too much is refused at once, by the name of the limit.
#include <filesystem>

#include "lib/base/input_file.h"
#include "lib/codecs/base64.h"
#include "lib/codecs/numpy.h"
#include "lib/codecs/wire.h"
#include "lib/formats/checkpoint/table.h"
#include "tests/cli/program.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

std::string Npy(std::string_view descr, std::string_view shape) {
  const std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({})}}", descr, shape);
  return "\x93NUMPY\2\0"s + Fixed32Bytes(header.size()) + header;
}

std::string Repeated(std::string_view text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

class Limits : public ProgramTest, public TestGraph {
 protected:
  std::string Stopped(std::string_view arguments, int status = 3) {
    PutModel("model.pb", model);
    return RefusedAtOnce(arguments, status);
  }

  void AddFunction(const std::string& name, std::vector<Node> nodes, const std::string& result) {
    model.graph.functions.push_back({.name = name,
                                     .inputs = {{"x", DType::kFloat32}},
                                     .outputs = {{"y", DType::kFloat32}},
                                     .nodes = std::move(nodes),
                                     .returns = {{"y", result}}});
  }

  // Function i calls function i + 1 that many times. Returns the outermost call.
  std::string AddCalls(int depth, int calls) {
    for (int i = 0; i < depth; ++i) {
      const std::string next = i + 1 < depth ? fmt::format("f{}", i + 1) : "Neg";
      AddFunction(fmt::format("f{}", i), {{"a", next, {"x"}}, {"b", calls == 2 ? next : "Neg", {"a:y:0"}}}, "b:y:0");
    }
    return Op("f0", {Const(1)});
  }

  // A TensorFlow 1 loop that takes no step. Returns its Exit.
  std::string AddFrame(const std::string& start, const std::function<std::string(const std::string&)>& inner,
                       bool condition_uses_inner) {
    const std::string next = fmt::format("next{}", model.graph.nodes.size());
    const std::string merge = Op("Merge", {Op("Enter", {start}, {{"frame_name", next}}), next});
    const std::string result = inner(merge);
    const std::string tested = condition_uses_inner ? result : merge;
    const std::string route = Op("Switch", {merge, Op("LoopCond", {Op("Less", {tested, tested})})});
    Op("NextIteration", {Op("AddV2", {route + ":1", result})}, {}, next);
    return Op("Exit", {route});
  }

  std::string AddFrames(const std::string& start, int depth, bool condition_uses_inner) {
    if (depth == 0) return start;
    return AddFrame(
        start, [&](const std::string& value) { return AddFrames(value, depth - 1, condition_uses_inner); },
        condition_uses_inner);
  }
};

TEST_F(Limits, FunctionsMayNest64Deep) {
  EXPECT_EQ(Refusal({}, {AddCalls(64, 1)}), "");
  model = {};
  EXPECT_THAT(Stopped("run model.pb --fetch " + AddCalls(65, 1)), HasSubstr("nested more than 64 deep"));
}

TEST_F(Limits, CallsThatMultiplyAreNotExpanded) {
  AddCalls(60, 2);
  EXPECT_THAT(Stopped("run model.pb"), HasSubstr("past the limit of 2000000 nodes"));
  EXPECT_THAT(Stopped("validate model.pb", 1), HasSubstr("past the limit of 2000000 nodes"));
}

TEST_F(Limits, CallsThatMultiplyAreNotInlinedByConvert) {
  const auto call = [](int level) {
    return AttrMap{{"f", FunctionName{fmt::format("f{}", level)}}, {"Tout", AttrList{DType::kFloat32}}};
  };
  AddFunction("f30", {}, "x");
  for (int i = 0; i < 30; ++i) {
    AddFunction(fmt::format("f{}", i),
                {{"a", "PartitionedCall", {"x"}, call(i + 1)}, {"b", "PartitionedCall", {"a:output:0"}, call(i + 1)}},
                "b:output:0");
  }
  Op("PartitionedCall", {Input("x")}, call(0));
  EXPECT_THAT(Stopped("convert model.pb flat.pb --optimize"), HasSubstr("past the limit of 2000000 nodes"));
}

TEST_F(Limits, RecursionThatBranchesIsNotExpanded) {
  AddFunction("twice", {{"a", "twice", {"x"}}, {"b", "twice", {"a:y:0"}}}, "b:y:0");
  Op("twice", {Const(1)});
  EXPECT_THAT(Stopped("run model.pb", 4), HasSubstr("recursive"));
}

TEST_F(Limits, LoopFramesAreBoundedInDepthAndSize) {
  EXPECT_EQ(Refusal({}, {AddFrames(Const(1), 64, false)}), "");
  EXPECT_THAT(Stopped("run model.pb --fetch " + AddFrames(Const(1), 65, false)), HasSubstr("nested more than 64 deep"));
  EXPECT_THAT(Stopped("run model.pb --fetch " + AddFrames(Const(1), 60, true)),
              HasSubstr("past the limit of 2000000 nodes"));
}

// Each loop starts from a constant and changes its shape, so that each would take several rounds of inference.
TEST_F(Limits, NestedLoopsAreInferredInFewRounds) {
  constexpr int kDepth = 40;
  const auto constant = [](const char* name, const Tensor& value) {
    return Node{name, "Const", {}, {{"dtype", value.dtype()}, {"value", Constant::Of(value)}}};
  };
  const auto loop = [](int level) {
    return AttrMap{{"cond", FunctionName{"never"}}, {"body", FunctionName{fmt::format("body{}", level)}}};
  };
  AddFunction("never", {constant("no", Tensor::Scalar(0.0F))}, "no:output:0");
  for (int level = 0; level < kDepth; ++level) {
    const bool is_last = level + 1 == kDepth;
    AddFunction(fmt::format("body{}", level),
                {constant("start", Tensor::Vector<float>({1})),
                 {"inner", is_last ? "Identity" : "While", {"start:output:0"}, is_last ? AttrMap() : loop(level + 1)},
                 {"pair", "Pack", {"inner:output:0", "inner:output:0"}}},
                "pair:output:0");
  }
  Op("While", {Const(7)}, loop(0), "y");
  PutModel("model.pb", model);
  EXPECT_EQ(Ok("run model.pb --timeout 60"), R"({"y:0": 7.0})");
}

TEST_F(Limits, ListsInListsDoNotUseUpTheStack) {
  const auto enter = [&](const std::string& value, bool is_constant) {
    return Op("Enter", {value}, {{"frame_name", Text("loop")}, {"is_constant", is_constant}});
  };
  const std::string empty = Op("EmptyTensorList", {Int(-1), Int(-1)}, {{"element_dtype", DType::kVariant}});
  const std::string step = Op("Merge", {enter(Int(0), false), "next_step"});
  const std::string list = Op("Merge", {enter(empty, false), "next_list"});
  const std::string goes_on = Op("LoopCond", {Op("Less", {step, enter(Input("n", DType::kInt32), true)})});
  const std::string routed = Op("Switch", {list, goes_on});
  Op("NextIteration", {Op("AddV2", {Op("Switch", {step, goes_on}) + ":1", Int(1)})}, {}, "next_step");
  Op("NextIteration", {Op("TensorListPushBack", {enter(empty, true), routed + ":1"})}, {}, "next_list");
  const std::string nested = Op("Exit", {routed});
  const Feeds feeds = {{"n", Tensor::Scalar(300'000)}};
  EXPECT_EQ(Fetch(feeds, {Op("TensorListLength", {nested})})[0].ToInt(), 1);
  for (const std::string& copy : {Op("ZerosLike", {nested}), Op("AddN", {nested, nested})}) {
    EXPECT_THAT(Stopped("run model.pb --feed n=1000 --fetch " + Op("TensorListLength", {copy})),
                HasSubstr("nested more than 64 deep"));
  }
}

TEST_F(Limits, InitializersMayReadEachOther256Deep) {
  std::string value = Const(1);
  for (int i = 0; i < 300; ++i) {
    const std::string variable = Op("VariableV2", {}, {{"dtype", DType::kFloat32}, {"shape", Shape()}});
    Op("Assign", {variable, value}, {}, variable + "/Assign");
    value = Op("Neg", {variable}, {}, fmt::format("y{}", i));
  }
  EXPECT_THAT(Stopped("run model.pb --fetch y299"), HasSubstr("more than 256 deep"));
  EXPECT_EQ(Ok("run model.pb --fetch y199"), R"({"y199": 1.0})");
}

TEST_F(Limits, ANodesOutputsAreBounded) {
  Op("Neg", {Op("Unpack", {Input("x")}, {{"num", int64_t{1} << 30}}, "pieces")}, {}, "y");
  EXPECT_THAT(Stopped("validate model.pb", 1), HasSubstr("1048576"));
}

TEST_F(Limits, AGraphPast2GbIsNotParsed) {
  Put("large.pbtxt", "node { name: 'a' op: 'NoOp' }" + std::string(1 << 20, ' '));
  std::filesystem::resize_file(Path("large.pbtxt"), 3LL << 30);
  EXPECT_THAT(RefusedAtOnce("run large.pbtxt"), HasSubstr("limit of 2 GB"));
}

TEST_F(Limits, InferenceLeavesLargeValuesAndLongStringsToTheRun) {
  std::string text = Const(Tensor::Scalar<std::string>("text"));
  for (int i = 0; i < 40; ++i) text = Op("StringJoin", {text, text});
  std::string numbers = Const(Tensor::Vector<float>({1}));
  for (int i = 0; i < 40; ++i) numbers = Op("ConcatV2", {numbers, numbers, Int(0)});
  EXPECT_THAT(Stopped("validate model.pb", 0), HasSubstr("[1099511627776]"));
}

TEST_F(Limits, AStringPast1GibIsNotSpeltInBase64) {
  Put("long", "");
  std::filesystem::resize_file(Path("long"), (1 << 30) + 1);
  const Bytes unread = MapFile(Path("long"));
  EXPECT_THAT([&] { EncodeBase64(unread.view); }, testing::ThrowsMessage<Error>(HasSubstr("the limit is 1 GiB")));
}

TEST_F(Limits, NestingInFilesIsBounded) {
  Put("deep.json", R"({"tensorctl_graph": 1, "nodes": )" + std::string(100'000, '['));
  EXPECT_THAT(Stopped("run deep.json"), HasSubstr("nested more than 512 deep"));
  Put("deep.pbtxt", "node { name: 'a' op: 'NoOp' " + Repeated("attr { key: 'f' value { func { ", 10'000));
  EXPECT_THAT(Stopped("run deep.pbtxt"), HasSubstr("limit of 100"));
  Attr attr = FunctionName{"f"};
  for (int i = 0; i < 40; ++i) attr = FunctionName{"f", std::make_shared<AttrMap>(AttrMap{{"f", attr}})};
  Op("NoOp", {}, {{"f", attr}});
  EXPECT_THAT(Stopped("run model.pb"), HasSubstr("32 deep"));
}

TEST_F(Limits, HeadersCannotClaimWhatIsNotThere) {
  Op("Identity", {Input("x")});
  const auto fed = [&](const std::string& content) {
    Put("x", content);
    return Stopped("run model.pb --feed x=x");
  };
  EXPECT_THAT(fed(Npy("<f4", "1000000, 1000000")), HasSubstr("takes 4000000000000 bytes, but 0 follow"));
  EXPECT_THAT(fed(Npy("<f4", Repeated("1,", 300)) + "1234"), HasSubstr("rank 300 is past the limit of 254"));
  EXPECT_THAT(fed(Npy("|S0", "1000000000,")), HasSubstr("limit of 2^24 empty"));
  EXPECT_THAT(fed(Npy("<f4", "1000000000, 0")), HasSubstr("limit of 2^24 empty"));
  std::string archive = EncodeNpz(std::vector<NamedTensor>{{"x", Tensor::Scalar(1.0F)}});
  constexpr size_t kStatedSize = 24;
  archive.replace(archive.find("PK\1\2") + kStatedSize, 4, Fixed32Bytes(2'000'000'000));
  EXPECT_THAT(fed(archive), HasSubstr("the limit is 1032 times its size"));
}

TEST_F(Limits, OptimizingDoesNotComputeWhatItWouldNotKeep) {
  for (const std::string& x : {Input("a"), Input("b")})
    Op("Mul", {x, Op("Fill", {Const(Tensor::Vector<int32_t>({1000, 1000, 90})), Const(x == "a" ? 1 : 2)})});
  PutModel("model.pb", model);
  Ok("convert model.pb small.pb --optimize --max-memory 400M");
  EXPECT_LT(Get("small.pb").size(), 1000);
}

TEST_F(Limits, ATablesKeysCannotOutgrowIt) {
  std::string block;
  for (const size_t size : {0, 20'000, 0}) AppendVarint(block, size);
  block.append(20'000, 'k');
  for (int i = 0; i < 20'000; ++i) {
    for (const size_t size : {20'000, 0, 0}) AppendVarint(block, size);
  }
  // A table of the same length lends its index and footer.
  constexpr size_t kOverhead = 13;
  std::string table = EncodeTable({{"", std::string(block.size() + 4 - kOverhead, ' ')}});
  block.append(5, '\0');
  Put("v2/model.ckpt.index", table.replace(0, block.size() + 4, block + Fixed32Bytes(Checksum().Add(block).Masked())));
  EXPECT_THAT(Stopped("run v2"), HasSubstr("past the limit of 256 times its size"));
}

TEST_F(Limits, AModelsFilesCannotBePipes) {
  const Outcome outcome =
      Call("run v2 --feed '[[1,0,0,0]]' --timeout 60", "rm v2/*.data-* && mkfifo v2/model.ckpt.data-00000-of-00001 &&");
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.err, HasSubstr("a pipe or device"));
}

TEST_F(Limits, ACheckpointsDataCannotBeALinkOutOfItsFolder) {
  const Outcome outcome = Call("run v2 --feed '[[1,0,0,0]]'", "mv v2/*.data-* . && ln -s \"$PWD\"/*.data-* v2 &&");
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.err, HasSubstr("leads out of its folder"));
}

TEST_F(Limits, ACheckpointBehindALinkHasToBeNamed) {
  const std::string power = "run served --feed n=3 --feed negate=true";
  const std::string expected = Ok(power);
  std::filesystem::rename(Path("served/7/variables"), Path("private"));
  std::filesystem::create_symlink(Path("private"), Path("served/7/variables"));
  EXPECT_THAT(Refused(power), HasSubstr("give --checkpoint served/7/variables/variables"));
  EXPECT_EQ(Ok(power + " --checkpoint served/7/variables/variables"), expected);
  for (const char* version : {"v1", "v2"}) {
    const Outcome outcome = Call(
        "run theirs --feed '[[1,0,0,0]]'",
        fmt::format("rm -rf theirs; cp -rs \"$PWD/{0}\" theirs; cp --remove-destination {0}/*.meta theirs;", version));
    EXPECT_THAT(outcome.err, HasSubstr("a link leads out of the model's folder")) << version;
  }
}

TEST_F(Limits, AFolderOfLinksIntoACacheIsAModel) {
  const Outcome outcome = Call("run snapshot --feed n=3 --feed negate=true", "cp -rs \"$PWD/served/7\" snapshot;");
  EXPECT_EQ(outcome.out, Call("run served --feed n=3 --feed negate=true").out) << outcome.err;
}

TEST_F(Limits, PipesAndDevicesAreNotItems) {
  Put("in/a.json", "[1,0,0,0]");
  for (const char* source : {"in", "'in/*'"}) {
    const Outcome outcome = Call(fmt::format("run v2 --each {} --timeout 60 --max-memory 400M", source),
                                 "[ -p in/pipe.json ] || mkfifo in/pipe.json; ln -sf /dev/zero in/zeros.json;");
    EXPECT_THAT(outcome.err, HasSubstr("1 item done, 0 failed"));
  }
}

}  // namespace
}  // namespace tensorctl

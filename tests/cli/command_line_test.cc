// The command line's contract: feeds, outputs, names and exit statuses.
#include "lib/base/input_file.h"
#include "lib/codecs/numpy.h"
#include "tests/cli/program.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class CommandLine : public ProgramTest {
 protected:
  void SetUp() override {
    ProgramTest::SetUp();
    TestGraph square;
    square.Op("Square", {square.Input("x", DType::kFloat32, {-1})}, {}, "layer/y");
    PutModel("square.pb", square.model);
    TestGraph add;
    add.Op("AddV2", {add.Input("a", DType::kInt32), add.Input("b", DType::kInt32)}, {}, "sum");
    PutModel("add.pb", add.model);
    TestGraph echo;
    echo.Op("Identity", {echo.Input("x", DType::kString)}, {}, "y");
    PutModel("echo.pb", echo.model);
    Put("x.npy", EncodeNpy(Tensor::Vector<double>({1.5, 3})));
  }
};

TEST_F(CommandLine, TakesEveryFormOfFeed) {
  Put("list.json", "\xef\xbb\xbf[1.5,\r\n3]\r\n");
  Put("object.json", R"({"x": [1.5, 3]})");
  Put("date=2024/x.npy", Get("x.npy"));
  Put("x.npz", EncodeNpz(std::vector<NamedTensor>{{"x:0", Tensor::Vector<float>({1.5, 3})}}));
  for (const char* feed : {"x=x.npy", "x.npy", "x:0=list.json", "object.json", "x.npz", "x=x.npz", "'x=[1.5,3]'",
                           "'[1.5,3]'", "date=2024/x.npy", "x=date=2024/x.npy", "- <x.npy", "x=- <list.json"}) {
    EXPECT_EQ(Ok(fmt::format("run square.pb --feed {}", feed)), R"({"layer/y:0": [2.25, 9.0]})") << feed;
  }
  EXPECT_EQ(Ok("run - --feed x.npy <square.pb"), R"({"layer/y:0": [2.25, 9.0]})");
}

TEST_F(CommandLine, FeedsAndPrintsBytes) {
  Put("raw", "\xff\xfe");
  EXPECT_EQ(Ok("run echo.pb --feed x=@raw"), R"({"y:0": {"b64": "//4="}})");
  EXPECT_EQ(Ok(R"(run echo.pb --feed 'x=["a=b", {"b64": "w6k="}, "NaN"]')"), R"({"y:0": ["a=b", "é", "NaN"]})");
  EXPECT_THAT(Refused("run echo.pb --feed x=hello"), HasSubstr("text needs quotes"));
  EXPECT_THAT(Refused(R"(run echo.pb --feed 'x="a\u0000"' -o y.npy)"), HasSubstr("JSON"));
  EXPECT_FALSE(PathExists(Path("y.npy")));
}

TEST_F(CommandLine, ConvertsFeedsOnlyWithoutLoss) {
  EXPECT_EQ(Ok("run add.pb --feed a=2.0 --feed b=true"), R"({"sum:0": 3})");
  EXPECT_THAT(Refused("run add.pb --feed a=x.npy --feed b=1"), HasSubstr("1.5 at [0] does not fit int32"));
  EXPECT_THAT(Refused("run add.pb --feed a=1099511627776 --feed b=1"), HasSubstr("does not fit int32"));
  EXPECT_THAT(Refused("run add.pb --feed 'a=[[1],[2,3]]' --feed b=1"), HasSubstr("a list of 1"));
}

TEST_F(CommandLine, WritesEveryFormOfOutput) {
  for (const char* out : {"y.npz", "y.npy", "y.json", "results/deep/"}) {
    EXPECT_EQ(Ok(fmt::format("run square.pb --feed x.npy --fetch layer/y --output {}", out)), "");
    Ok(fmt::format("run square.pb --feed x.npy --expect {}", out));
    EXPECT_THAT(Refused(fmt::format("run square.pb --feed '[1.5,4]' --expect {}", out), 1),
                HasSubstr("at [1] 16 against 9"));
  }
  EXPECT_EQ(Get("y.json"), "{\"layer/y\": [2.25, 9.0]}\n");
  EXPECT_EQ(Get("results/deep/layer%2Fy.npy"), Get("y.npy"));
  Ok("run square.pb --feed '[1.5,3.001]' --expect y.npy --atol 0.01");
}

TEST_F(CommandLine, LeavesTheOldFileWhenAWriteFails) {
  Put("out/y.npy", "old");
  Put("big.npy", EncodeNpy(Tensor::Zeros(DType::kFloat32, {100000})));
  EXPECT_EQ(Call("run square.pb --feed big.npy -o out/y.npy", "ulimit -f 8;").status, 5);
  EXPECT_EQ(Get("out/y.npy"), "old");
  EXPECT_THAT(ListFolder(Path("out")), testing::ElementsAre("y.npy"));
}

TEST_F(CommandLine, HelpsWithNames) {
  EXPECT_THAT(Refused("run add.pb --fetch Sun"), HasSubstr("nothing named Sun"));
  EXPECT_THAT(Refused("run add.pb --fetch Sum"), HasSubstr("did you mean sum?"));
  EXPECT_THAT(Refused("run square.pb --fetch y"), HasSubstr("did you mean layer/y"));
  EXPECT_THAT(Refused("run square.pb --fetch layer"), HasSubstr("is a scope, not a node; it holds layer/y"));
  EXPECT_THAT(Refused("run add.pb"), AllOf(HasSubstr("--feed a="), HasSubstr("--feed b=")));
  EXPECT_THAT(Refused("run add.pb --feed x.npy"), HasSubstr("the outputs need a:0, b:0"));
  EXPECT_THAT(Refused("run served --signature serve"), HasSubstr("count, lookup, serving_default"));
  EXPECT_THAT(Refused("run add.pb --fetch \"$(printf 'a\\033[2J')\""),
              AllOf(HasSubstr("a\\x1b[2J"), Not(HasSubstr("\033"))));
}

TEST_F(CommandLine, LeavesHousekeepingOutOfTheDefaultOutputs) {
  EXPECT_EQ(Ok("run v2 --feed '[[1,0,0,0]]'"), R"({"y:0": [[10.0, 21.0, 32.0]]})");
}

TEST_F(CommandLine, RefusesMalformedCommands) {
  for (const char* arguments :
       {"", "runn square.pb", "run", "run square.pb --nope", "run square.pb --threads 0", "run square.pb --device gpu",
        "run square.pb --feed x.npy -o y.txt", "run square.pb --fetch x --fetch layer/y -o y.npy",
        "run square.pb --feed x=1 --feed x:0=2", "run square.pb --fetch x layer/y", "bench square.pb --shape x=1,2",
        "run square.pb --atol -1"}) {
    EXPECT_THAT(Refused(arguments, 2), testing::StartsWith("error: "));
  }
}

TEST_F(CommandLine, EndsEachHelpInExamples) {
  for (const char* command : {"run", "validate", "convert", "bench", "diff", "ops"}) {
    EXPECT_THAT(Ok(fmt::format("{} --help", command)), HasSubstr(fmt::format("Examples:\n  tensorctl {}", command)));
  }
}

TEST_F(CommandLine, ListsOnlyOpsThatAFileCanName) {
  EXPECT_THAT(Ok("ops"), AllOf(HasSubstr("\nConv2D\n"), Not(HasSubstr("@"))));
  EXPECT_THAT(Ok("ops --json"), HasSubstr(R"({"name": "Conv2D", "inputs": )"));
}

}  // namespace
}  // namespace tensorctl

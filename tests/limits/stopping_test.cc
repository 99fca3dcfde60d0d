// Time, memory, signals, pipes and disks: each ends the program with its status, and leaves no partial file.
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "lib/base/input_file.h"
#include "lib/base/output_file.h"
#include "tests/cli/program.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Stopping : public ProgramTest {
 protected:
  void SetUp() override {
    ProgramTest::SetUp();
    TestGraph fill;
    fill.Op("Fill", {fill.Input("shape", DType::kInt64), fill.Const(1)}, {}, "y");
    PutModel("fill.pb", fill.model);
    PutLoop("endless.pb", "Neg", Tensor::Scalar(1.0F));
    PutLoop("growing.pb", "StringJoin", Tensor::Scalar<std::string>("text"));
    MakeFolders(Path("out"));
  }

  // Applies the op to x for as long as the feed `go` is true.
  void PutLoop(std::string_view name, const std::string& op, const Tensor& start) const {
    TestGraph graph;
    const AttrMap frame = {{"frame_name", Text("loop")}};
    const std::string x = graph.Op("Merge", {graph.Op("Enter", {graph.Const(start)}, frame), "next"});
    const std::string go = graph.Op("Enter", {graph.Input("go", DType::kBool, {})}, frame);
    const std::string route = graph.Op("Switch", {x, graph.Op("LoopCond", {go})});
    graph.Op("NextIteration", {graph.Op(op, std::vector(op == "Neg" ? 1 : 2, route + ":1"))}, {}, "next");
    graph.Op("Exit", {route}, {}, "y");
    PutModel(name, graph.model);
  }
};

TEST_F(Stopping, TimeoutEndsAnEndlessLoop) {
  EXPECT_EQ(Ok("run endless.pb --feed go=false --timeout 1h"), R"({"y:0": 1.0})");
  for (const char* command : {"run endless.pb -o out/y.npy", "bench endless.pb",
                              "convert endless.pb out/copy.pb --verify", "diff endless.pb endless.pb"}) {
    EXPECT_THAT(Refused(fmt::format("{} --feed go=true --timeout 0.1", command), 5),
                HasSubstr("did not finish within --timeout 0.1"));
  }
  EXPECT_THAT(ListFolder(Path("out")), IsEmpty());
}

TEST_F(Stopping, TimeoutEndsAJob) {
  Put("rows.jsonl", "false\ntrue\n");
  EXPECT_THAT(Refused("run endless.pb --each rows.jsonl -o out/y.jsonl --timeout 0.1s", 5), HasSubstr("--timeout"));
  EXPECT_FALSE(PathExists(Path("out/y.jsonl")));
}

TEST_F(Stopping, MemoryIsRefusedBeforeItIsTaken) {
  Ok("run fill.pb --feed 'shape=[1000,1000]' -o y.npy --max-memory 1G");
  EXPECT_THAT(Refused("run fill.pb --feed 'shape=[1000000,1000000]' --max-memory 0.5GiB", 5),
              HasSubstr("4000000000000 bytes are needed, but --max-memory allows 536870912"));
  EXPECT_THAT(Refused("run fill.pb --feed 'shape=[100000000,1000000]'", 5), HasSubstr("but the machine has"));
  EXPECT_THAT(Refused("run fill.pb --feed 'shape=[100000000000000,0]'", 5), HasSubstr("but the machine has"));
}

TEST_F(Stopping, MemoryThatGrowsIsCaught) {
  EXPECT_THAT(Refused("run growing.pb --feed go=true --max-memory 64m", 5), HasSubstr("--max-memory 64m"));
}

TEST_F(Stopping, MalformedLimitsAreUsageErrors) {
  for (const char* flag : {"--timeout 0", "--timeout soon", "--timeout 1d", "--max-memory 512", "--max-memory 2X"})
    EXPECT_THAT(Refused(fmt::format("validate fill.pb {}", flag), 2), HasSubstr(" takes a "));
}

TEST_F(Stopping, AFullDiskIsStatus5) {
  for (const char* command : {"run fill.pb --feed 'shape=[9999]' -o out/y.npz", "convert served out/model.pbtxt",
                              "convert served out/saved --to saved-model"}) {
    const Outcome outcome = Call(command, "ulimit -f 1;");
    EXPECT_EQ(outcome.status, 5) << outcome.err;
  }
  EXPECT_THAT(ListFolder(Path("out")), IsEmpty());
  Put("rows.jsonl", "[9999]\n");
  EXPECT_EQ(Call("run fill.pb --each rows.jsonl -o out/", "ulimit -f 1;").status, 5);
  EXPECT_THAT(ListFolder(Path("out")), ElementsAre(".tensorctl.progress"));
  EXPECT_THAT(Refused("convert fill.pb /dev/full --to pb", 5), HasSubstr("No space left"));
}

TEST_F(Stopping, AReadOnlyFolderIsStatus5) {
  const char* bound = geteuid() == 0 ? "setpriv --bounding-set=-dac_override --inh-caps=-dac_override" : "";
  if (Call("--version", bound).status != 0) GTEST_SKIP() << "root may write anywhere, and setpriv cannot change that";
  Put("rows.jsonl", "[1]\n");
  Put("in/deep/a.json", "[1]");
  MakeFolders(Path("mirror/deep"));
  for (const char* folder : {"out", "mirror/deep"}) chmod(Path(folder).c_str(), 0555);
  for (const char* command :
       {"run fill.pb --feed 'shape=[1]' -o out/y.npy", "run fill.pb --each rows.jsonl -o out/y.csv",
        "run fill.pb --each rows.jsonl -o out/", "run fill.pb --each in -o mirror/", "convert served out/saved/"}) {
    const Outcome outcome = Call(command, bound);
    EXPECT_EQ(outcome.status, 5) << command;
    EXPECT_THAT(outcome.err, HasSubstr("Permission denied"));
  }
}

// Here and below, env undoes what the tests may have inherited: nohup and some CI runners ignore signals.
TEST_F(Stopping, AClosedPipeEndsItQuietly) {
  ASSERT_EQ(mkfifo(Path("pipe").c_str(), 0600), 0);
  const std::string command = "run fill.pb --feed 'shape=[1000000]'";
  const std::string piped = R"({ true <pipe & }; piped() { "$@" >pipe; }; piped env )";
  const Outcome outcome = Call(command, piped + "--default-signal");
  EXPECT_EQ(outcome.status, 128 + SIGPIPE);
  EXPECT_EQ(outcome.err, "");
  const Outcome ignored = Call(command, piped + "--ignore-signal=PIPE");
  EXPECT_EQ(ignored.status, 5);
  EXPECT_THAT(ignored.err, HasSubstr("Broken pipe"));
}

TEST_F(Stopping, MessagesStayOutOfResultsWhenStreamsAreClosed) {
  Put("rows.jsonl", "[1]\n[-1]\n");
  Refused("run fill.pb --each rows.jsonl -o open.csv", 1);
  for (const char* closed : {"2>&-", ">&- 2>&-", "<&- >&- 2>&-"}) {
    const std::string before = fmt::format(R"(closed() {{ "$@" {}; }}; closed)", closed);
    EXPECT_EQ(Call("run fill.pb --each rows.jsonl -o closed.csv", before).status, 1);
    EXPECT_EQ(Get("closed.csv"), Get("open.csv"));
  }
}

// The second result's name is a pipe that nobody reads, so the program waits with the first one unfinished.
TEST_F(Stopping, SignalsRemoveUnfinishedFiles) {
  ASSERT_EQ(mkfifo(Path("out/shape.npy").c_str(), 0600), 0);
  for (const int signal : {SIGTERM, SIGHUP, SIGUSR1}) {
    const std::string before = fmt::format(
        R"(stopped() {{ "$@" & until [ -e out/.tensorctl* ]; do sleep 0.01; done; kill -{} $!; wait $!; }}; )"
        "stopped env --default-signal",
        signal);
    EXPECT_EQ(Call("run fill.pb --feed 'shape=[2]' --fetch y --fetch shape -o out/", before).status, 128 + signal);
    EXPECT_THAT(ListFolder(Path("out")), ElementsAre("shape.npy"));
  }
}

TEST_F(Stopping, ATensorsNameCannotSteerItsFile) {
  TestGraph graph;
  graph.Op("Neg", {graph.Const(1)}, {}, "../y");
  PutModel("climb.pb", graph.model);
  Ok("run climb.pb -o out/");
  EXPECT_THAT(ListFolder(Path("out")), ElementsAre("%2E.%2Fy:0.npy"));
}

}  // namespace
}  // namespace tensorctl

// `run --each`, through the real program.
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>

#include "lib/base/output_file.h"
#include "lib/base/text.h"
#include "lib/batch/shard.h"
#include "lib/codecs/image.h"
#include "lib/codecs/little_endian.h"
#include "lib/codecs/numpy.h"
#include "lib/formats/checkpoint/table.h"

namespace tensorctl {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::string NodeText(std::string_view name, std::string_view op, std::string_view rest) {
  return fmt::format("node {{ name: '{}' op: '{}' {} }}\n", name, op, rest);
}

std::string Input(std::string_view name, std::string_view dtype, const std::vector<int>& dims) {
  std::string shape;
  for (const int dim : dims) shape += fmt::format("dim {{ size: {} }}", dim);
  return NodeText(
      name, "Placeholder",
      fmt::format("attr {{ key: 'dtype' value {{ type: {} }} }} attr {{ key: 'shape' value {{ shape {{ {} }} }} }}",
                  dtype, shape));
}

std::string Line(std::string_view id, std::string_view y) {
  return fmt::format("{{\"id\": \"{}\", \"outputs\": {{\"y\": {}}}}}\n", id, y);
}

class Each : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    Put("square.pbtxt", Input("x", "DT_INT32", {-1}) + NodeText("y", "Square", "input: 'x'"));
    Put("add.pbtxt", Input("a", "DT_FLOAT", {-1, 1}) + Input("b", "DT_FLOAT", {-1, 1}) +
                         NodeText("y", "Add", "input: 'a' input: 'b'"));
    Put("echo.pbtxt", Input("x", "DT_STRING", {-1}) + NodeText("y", "Identity", "input: 'x'"));
  }
  void TearDown() override { fs::remove_all(folder_); }

  std::string Path(std::string_view name) const { return fmt::format("{}/{}", folder_, name); }
  void Put(std::string_view name, std::string_view content) const {
    MakeFolders(ParentFolder(Path(name)));
    WriteFile(Path(name), content);
  }
  std::string Get(std::string_view name) const {
    std::ifstream file(Path(name));
    return {std::istreambuf_iterator<char>(file), {}};
  }
  void PutNumbers(std::string_view name, int count) const {
    std::string lines;
    for (int i = 0; i < count; ++i) lines += i % 1000 == 999 ? "0.5\n" : std::to_string(i) + '\n';
    Put(name, lines);
  }

  // `arguments` follow "tensorctl run", in a shell in the test's folder. `before` is more of that shell's script.
  pid_t Start(std::string_view arguments, std::string_view before = "") const {
    const std::string script =
        fmt::format("cd {}; {} exec '{}/tensorctl' run --fetch y {} >stdout 2>stderr", folder_, before,
                    fs::read_symlink("/proc/self/exe").parent_path().string(), arguments);
    const pid_t child = fork();
    if (child == 0) _exit(execl("/bin/sh", "sh", "-c", script.c_str(), nullptr));
    return child;
  }
  int Run(std::string_view arguments, std::string_view before = "") const {
    int status = 0;
    waitpid(Start(arguments, before), &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  // Kills the job once its record counts that many items. False if it ended by itself.
  bool KillAfter(std::string_view arguments, std::string_view record, int64_t items) const {
    const pid_t child = Start(arguments);
    for (int status = 0; waitpid(child, &status, WNOHANG) == 0; usleep(100)) {
      const std::string text = Get(record);
      const size_t at = text.find("items");
      if (at == std::string::npos || ParseInteger(Trimmed(text.substr(at + 5, 20))).value_or(0) < items) continue;
      kill(child, SIGKILL);
      waitpid(child, &status, 0);
      return WIFSIGNALED(status);
    }
    return false;
  }

  std::string folder_ = fs::temp_directory_path() / "tensorctl-each-XXXXXX";
};

TEST_F(Each, MirrorsAFolderAndGoesOnPastABadItem) {
  Put("in/a.json", "3");
  Put("in/a.npy", EncodeNpy(Tensor::Scalar(4)));
  Put("in/deep/b.json", "{\"x\": [5, 6]}");
  Put("in/bad.json", "1.5");
  Put("in/.hidden", "");
  EXPECT_EQ(Run("square.pbtxt --each in --output out/"), 1);
  EXPECT_THAT(Get("stderr"), AllOf(HasSubstr("item bad.json: x:0: "), HasSubstr("3 items done, 1 failed")));
  EXPECT_EQ(Get("out/a.json.npy"), EncodeNpy(Tensor::Scalar(9)));
  EXPECT_EQ(Get("out/a.npy.npy"), EncodeNpy(Tensor::Scalar(16)));
  EXPECT_EQ(Get("out/deep/b.json.npy"), EncodeNpy(Tensor::Vector<int32_t>({25, 36})));
  EXPECT_EQ(Run("square.pbtxt --each in --output in/out/"), 2);
  EXPECT_EQ(Run("square.pbtxt --each in --fail-fast"), 1);
  EXPECT_EQ(Get("stdout"), Line("a.json", "9") + Line("a.npy", "16"));
}

TEST_F(Each, TakesGlobsAndListsAndStaysInsideTheOutput) {
  Put("in/1.json", "2");
  Put("in/2.json", "3");
  EXPECT_EQ(Run("square.pbtxt --each 'in/*.json'"), 0);
  EXPECT_EQ(Get("stdout"), Line("in/1.json", "4") + Line("in/2.json", "9"));
  Put("list", "\xef\xbb\xbfin/../in/2.json\r\n\r\n");
  EXPECT_EQ(Run("square.pbtxt --each @list --output out/"), 0);
  EXPECT_EQ(Get("out/in/%2E./in/2.json.npy"), EncodeNpy(Tensor::Scalar(9)));
  EXPECT_EQ(Run("square.pbtxt --each 'none/*'"), 3);
}

TEST_F(Each, PairsFilesByStemAndRowsByPosition) {
  Put("a/p.json", "1");
  Put("a/q.json", "2");
  Put("b/q.npy", EncodeNpy(Tensor::Scalar(0.5F)));
  EXPECT_EQ(Run("add.pbtxt --each a=a --each b=b"), 1);
  EXPECT_THAT(Get("stdout"), AllOf(HasSubstr("\"p.json\", \"error\""), HasSubstr(Line("q.json", "[2.5]"))));
  Put("rows.npy", EncodeNpy(Tensor::Vector<float>({1, 2})));
  Put("rows.jsonl", "10\n20\n");
  EXPECT_EQ(Run("add.pbtxt --each a=rows.npy --each b=rows.jsonl"), 0);
  EXPECT_EQ(Get("stdout"), Line("0", "[11.0]") + Line("1", "[22.0]"));
  EXPECT_EQ(Run("add.pbtxt --each rows.npy --feed 'b=[[7]]'"), 0);
  EXPECT_EQ(Get("stdout"), Line("0", "[8.0]") + Line("1", "[9.0]"));
  Put("rows.jsonl", "10\n");
  EXPECT_EQ(Run("add.pbtxt --each a=rows.npy --each b=rows.jsonl"), 3);
}

TEST_F(Each, ReadsCsvAsPeopleSaveIt) {
  Put("rows.csv",
      "\xef\xbb\xbf;id;b; a;note\r\n0;007;\"1.5\";.25;\"two\r\nlines; \"\"quoted\"\"\"\r\n\r\n1;x;1,5;2;5\" "
      "disk\r\n2;z;1;2\r\n");
  EXPECT_EQ(Run("add.pbtxt --each rows.csv --output out.csv"), 1);
  EXPECT_THAT(Get("out.csv"), testing::StartsWith("id,y,error\n007,1.75,\nx,,\"b:0: "));
  EXPECT_THAT(Get("stderr"), AllOf(HasSubstr("(line 5): b:0: \"1,5\" is not"), HasSubstr("(line 6): it has 4 fields")));
  EXPECT_EQ(Run("add.pbtxt --each rows.csv --feed 'b=[[7]]'"), 1);
  EXPECT_THAT(Get("stderr"), HasSubstr("it gives b, which has a default or a --feed"));
}

TEST_F(Each, AnObjectIsNoStringEvenWithoutFeatures) {
  for (const char* row : {R"({"x": {}})", R"({"x": {"b64": null}})"}) {
    Put("rows.jsonl", row);
    EXPECT_EQ(Run("echo.pbtxt --each rows.jsonl"), 1);
    EXPECT_THAT(Get("stderr"), HasSubstr("parses no tf.Example")) << row;
  }
}

TEST_F(Each, KeepsTextAsTextInCsv) {
  Put("rows.jsonl", "{\"id\": \"@a\", \"x\": \"=1+2\"}\n{\"id\": 7, \"x\": \"a,\\\"b\"}\n");
  EXPECT_EQ(Run("echo.pbtxt --each rows.jsonl --output out.csv"), 0);
  EXPECT_EQ(Get("out.csv"), "id,y,error\n'@a,'=1+2,\n7,\"a,\"\"b\",\n");
}

TEST_F(Each, ReadsTfRecordsAndChecksThem) {
  std::string file;
  for (const std::string record : {"one", "two"}) {
    std::string length;
    AppendField<uint64_t>(length, record.size());
    for (const std::string& part : {length, record}) file += part + Fixed32Bytes(Checksum().Add(part).Masked());
  }
  Put("a.tfrecord", file);
  Put("b.tfrecord", file.replace(12, 1, "O"));
  EXPECT_EQ(Run("echo.pbtxt --each '*.tfrecord'"), 1);
  EXPECT_THAT(Get("stdout"), AllOf(HasSubstr(Line("a.tfrecord/0", "\"one\"")), HasSubstr("checksum"),
                                   HasSubstr(Line("b.tfrecord/1", "\"two\""))));
  Put("b.tfrecord", file.substr(0, file.size() - 1));
  EXPECT_EQ(Run("echo.pbtxt --each b.tfrecord"), 3);
}

TEST_F(Each, ReadsCsvAsPeopleAndSpreadsheetsSaveIt) {
  for (const char* table : {"id, x\nk, \"a, b\"\n", "sep=;\r\nid;x\r\nk;a, b\r\n;\r\n"}) {
    Put("rows.Csv", table);
    EXPECT_EQ(Run("echo.pbtxt --each rows.Csv"), 0) << table;
    EXPECT_EQ(Get("stdout"), Line("k", "\"a, b\""));
  }
  Put("spaces.csv", "id,x\nk, a\n");
  EXPECT_EQ(Run("echo.pbtxt --each spaces.csv"), 0);
  EXPECT_EQ(Get("stdout"), Line("k", "\" a\""));
  Put("nul.csv", std::string_view("a,b\n1\0,2\n", 9));
  EXPECT_EQ(Run("add.pbtxt --each nul.csv"), 1);
  EXPECT_THAT(Get("stderr"), HasSubstr("1\\x00\" is not a valid"));
}

TEST_F(Each, PreparesImagesAndNamesClasses) {
  Put("in/a.png", EncodePng(Tensor::Vector<uint8_t>({10, 20, 50, 30, 40, 70}).Reshaped({1, 2, 3}), -1));
  Put("colors.pbtxt",
      Input("x", "DT_FLOAT", {-1, 1, 1, 3}) +
          NodeText("y", "Squeeze", "input: 'x' attr { key: 'squeeze_dims' value { list { i: 1 i: 2 } } }"));
  Put("labels", "first\r\nsecond\r\nthird\r\n");
  EXPECT_EQ(Run("colors.pbtxt --feed in/a.png --resize 1x1 --channels bgr --mean 0,10,20 --scale 1/2"), 0);
  EXPECT_EQ(Get("stdout"), "{\"y\": [[30.0, 10.0, 0.0]]}\n");
  EXPECT_EQ(Run("colors.pbtxt --each in --resize 1x1 --top-k 2 --labels labels"), 0);
  EXPECT_THAT(Get("stdout"), HasSubstr("{\"labels\": [\"third\", \"second\"], \"scores\": [60.0, 30.0]}"));
  EXPECT_EQ(Run("colors.pbtxt --each in --resize 2x2"), 1);
  EXPECT_EQ(Run("colors.pbtxt --each in --mean 1,2"), 2);
}

TEST_F(Each, FillsAFixedBatchAndFindsTheCulpritInOne) {
  Put("fixed.pbtxt", Input("x", "DT_INT32", {4}) + NodeText("y", "Div", "input: 'x' input: 'x'"));
  Put("rows.jsonl", "1\n2\n3\n4\n5\n0\n7\n");
  EXPECT_EQ(Run("fixed.pbtxt --each rows.jsonl"), 1);
  const std::string one_by_one = Get("stdout");
  EXPECT_THAT(Get("stderr"), AllOf(HasSubstr("item 5 (line 6)"), HasSubstr("6 items done, 1 failed")));
  EXPECT_EQ(Run("fixed.pbtxt --each rows.jsonl --batch-size 5"), 1);
  EXPECT_EQ(Get("stdout"), one_by_one);
  EXPECT_EQ(Run("square.pbtxt --each rows.jsonl --batch-size 3"), 0);
  EXPECT_THAT(Get("stdout"), testing::EndsWith(Line("4", "25") + Line("5", "0") + Line("6", "49")));
}

TEST_F(Each, StartsEveryItemFromTheInitialState) {
  const std::string type = "attr { key: 'dtype' value { type: DT_INT32 } }";
  Put("total.pbtxt",
      Input("x", "DT_INT32", {1}) +
          NodeText("v", "VariableV2", type + "attr { key: 'shape' value { shape { dim { size: 1 } } } }") +
          NodeText("ten", "Const",
                   type + "attr { key: 'value' value { tensor { dtype: DT_INT32 tensor_shape { dim { size: 1 } } "
                          "int_val: 10 } } }") +
          NodeText("v/Assign", "Assign", "input: 'v' input: 'ten'") +
          NodeText("y", "AssignAdd", "input: 'v' input: 'x'"));
  Put("rows.jsonl", "1\n2\n3\n");
  EXPECT_EQ(Run("total.pbtxt --each rows.jsonl"), 0);
  EXPECT_EQ(Get("stdout"), Line("0", "11") + Line("1", "12") + Line("2", "13"));
}

TEST_F(Each, AnswersALineBeforeItGetsTheNext) {
  // The second line is sent only if the first gets its answer.
  const std::string sender =
      "rm -f pipe stdout; mkfifo pipe; (echo 2; timeout 30 sh -c 'until test -s stdout; do sleep 0.01; done' && echo "
      "3) >pipe &";
  for (const char* threads : {"1", "4"}) {
    EXPECT_EQ(Run(fmt::format("square.pbtxt --each - --threads {} <pipe", threads), sender), 0);
    EXPECT_EQ(Get("stdout"), Line("0", "4") + Line("1", "9"));
  }
}

TEST_F(Each, GivesTheSameBytesAfterFiftyKills) {
  constexpr int kItems = 40000;
  PutNumbers("rows.jsonl", kItems);
  EXPECT_EQ(Run("square.pbtxt --each rows.jsonl --output whole.csv"), 1);
  std::mt19937 random(8);
  int kills = 0;
  for (int round = 0; kills < 50; ++round) {
    ASSERT_LT(round, 200) << "the job keeps ending before it can be killed";
    const std::string arguments = fmt::format("square.pbtxt --each rows.jsonl --output {}.csv --resume", round);
    for (int64_t items = 0; items < kItems; items += random() % 3000)
      kills += KillAfter(arguments, fmt::format(".{}.csv.progress", round), items) ? 1 : 0;
    EXPECT_EQ(Run(arguments), 1);
    EXPECT_THAT(Get("stderr"), HasSubstr("39960 items done, 40 failed"));
    EXPECT_TRUE(Get(fmt::format("{}.csv", round)) == Get("whole.csv"));
  }
}

TEST_F(Each, ResumesAFolderWithNothingLeftOver) {
  PutNumbers("rows.jsonl", 900);
  const std::string arguments = "square.pbtxt --each rows.jsonl --output out/ --resume";
  for (int items = 1; items < 900; items += 150) KillAfter(arguments, "out/.tensorctl.progress", items);
  EXPECT_EQ(Run(arguments), 0);
  EXPECT_EQ(ListFolder(Path("out")).size(), 901);
  for (int i = 0; i < 900; ++i) ASSERT_EQ(Get(fmt::format("out/{}.npy", i)), EncodeNpy(Tensor::Scalar(i * i)));
  EXPECT_EQ(Run("square.pbtxt --each rows.jsonl --output out/ --seed 1"), 3);
}

TEST_F(Each, ResumesAfterAFullDiskButNotWithOtherWork) {
  PutNumbers("rows.jsonl", 900);
  EXPECT_EQ(Run("square.pbtxt --each rows.jsonl --output whole.jsonl"), 0);
  const std::string arguments = "--each rows.jsonl --output out.jsonl --resume";
  EXPECT_EQ(Run("square.pbtxt " + arguments, "ulimit -f 40;"), 5);
  EXPECT_FALSE(fs::exists(Path("out.jsonl")));
  Put("other.pbtxt", Input("x", "DT_INT32", {-1}) + NodeText("y", "Neg", "input: 'x'"));
  EXPECT_EQ(Run("other.pbtxt " + arguments), 3);
  EXPECT_EQ(Run("square.pbtxt --batch-size 2 " + arguments), 3);
  Put("rows.jsonl", "9" + Get("rows.jsonl"));
  EXPECT_EQ(Run("square.pbtxt " + arguments), 3);
  PutNumbers("rows.jsonl", 900);
  for (int again = 0; again < 2; ++again) {
    EXPECT_EQ(Run("square.pbtxt " + arguments), 0);
    EXPECT_EQ(Get("out.jsonl"), Get("whole.jsonl"));
  }
  PutNumbers("rows.jsonl", 901);
  EXPECT_EQ(Run("square.pbtxt " + arguments), 0);
  EXPECT_EQ(Get("out.jsonl"), Get("whole.jsonl") + Line("900", "810000"));
}

TEST_F(Each, GivesEachShardItsOwnItemsAndFile) {
  PutNumbers("rows.jsonl", 5);
  EXPECT_EQ(Run("square.pbtxt --each rows.jsonl --output out.jsonl --shard 0/2"), 0);
  EXPECT_EQ(Run("square.pbtxt --each rows.jsonl --output out.jsonl --shard auto", "export PMI_RANK=1 PMI_SIZE=2;"), 0);
  EXPECT_EQ(Get("out-00000-of-00002.jsonl"), Line("0", "0") + Line("2", "4") + Line("4", "16"));
  EXPECT_EQ(Get("out-00001-of-00002.jsonl"), Line("1", "1") + Line("3", "9"));
}

std::vector<int64_t> ShardFrom(std::string_view text, const std::map<std::string, const char*>& variables) {
  const Shard shard =
      ParseShard(text, [&](const char* name) { return variables.contains(name) ? variables.at(name) : nullptr; });
  return {shard.index, shard.count};
}

TEST(Shard, ComesFromTheScheduler) {
  std::map<std::string, const char*> array = {{"SLURM_ARRAY_TASK_ID", "2"},
                                              {"SLURM_ARRAY_TASK_COUNT", "4"},
                                              {"SLURM_ARRAY_TASK_MAX", "3"},
                                              {"SLURM_PROCID", "0"}};
  EXPECT_THAT(ShardFrom("auto", array), ElementsAre(2, 4));
  array["SLURM_STEP_NUM_TASKS"] = "3";
  EXPECT_THAT(ShardFrom("auto", array), ElementsAre(6, 12));
  array["SLURM_ARRAY_TASK_COUNT"] = "2";
  EXPECT_THROW(ShardFrom("auto", array), Error);
  EXPECT_THAT(ShardFrom("auto/9", {{"JOB_COMPLETION_INDEX", "5"}}), ElementsAre(5, 9));
  for (const char* bad : {"auto", "2/2", "-1/2", "1", "a/b"}) EXPECT_THROW(ShardFrom(bad, {}), Error) << bad;
}

}  // namespace
}  // namespace tensorctl

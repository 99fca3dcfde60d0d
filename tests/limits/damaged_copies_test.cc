// Runs the program on truncated and byte-flipped copies of the models and data files in testdata.
// TENSORCTL_DAMAGED_COPIES says how many.
#include <sys/resource.h>

#include <chrono>
#include <filesystem>
#include <random>

#include "lib/base/input_file.h"
#include "lib/base/text.h"
#include "tests/cli/program.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

struct Original {
  std::string file;
  std::string model;  // What the commands are given; empty for a file that is not part of one.
  std::string run;    // A command that succeeds while the file is whole; empty if there is none.
};

std::string Damaged(std::string bytes, std::mt19937& random) {
  if (random() % 4 == 0) return bytes.substr(0, random() % bytes.size());
  for (size_t left = random() % 2 == 0 ? 1 : 2 + random() % 4; left > 0; --left) {
    const size_t change = random() % 2 == 0 ? 1 << random() % 8 : 1 + random() % 255;
    bytes[random() % bytes.size()] ^= static_cast<char>(change);
  }
  return bytes;
}

class DamagedCopies : public ProgramTest {
 protected:
  void SetUp() override {
    ProgramTest::SetUp();
    for (const char* folder : {"shapes", "tutorial", "tfjs", "ops", "keras", "tflite"})
      std::filesystem::copy(fmt::format("testdata/{}", folder), Path(folder));
    const std::string feed = "--feed shapes/triangle.json";
    for (const char* copy : {"shapes.pbtxt", "shapes.json"}) Ok(fmt::format("convert shapes/model.pb {}", copy));
    for (const char* model : {"shapes/model.pb", "shapes.pbtxt", "shapes.json"}) AddModel(model, {model}, feed);
    AddModel("v1", {"v1/checkpoint", "v1/model.ckpt", "v1/model.ckpt.meta"}, "--feed '[[1,0,0,0]]'");
    AddModel("v2", {"v2/checkpoint", "v2/model.ckpt.index", "v2/model.ckpt.data-00000-of-00001", "v2/model.ckpt.meta"},
             "--feed '[[1,0,0,0]]'");
    AddModel("served",
             {"served/7/saved_model.pb", "served/7/variables/variables.index",
              "served/7/variables/variables.data-00000-of-00001"},
             "--feed n=3 --feed negate=true");
    AddModel("served", {"served/7/saved_model.pb", "served/7/assets/words.txt"},
             R"(--signature lookup --feed 'examples={"word": "green"}')");
    AddModel("tfjs", {"tfjs/model.json", "tfjs/weights.bin"}, "--feed 'x=[[1,-2]]'");
    for (const char* model : {"keras/tagger.h5", "keras/tagger.keras"}) AddModel(model, {model}, "--feed '[[3,1,0]]'");
    AddModel("keras/line.json", {"keras/line.json", "keras/line.weights.h5"}, "--feed '[[1,2]]'");
    for (const auto& [model, flags] : {std::pair("tflite/colours_int8.tflite", "--feed tflite/green.json --top-k 1"),
                                       {"tflite/tally.tflite", "--signature add --feed '[1]'"},
                                       {"tflite/flex.tflite", "--feed '[1,2,3,4]' --fetch determinant"},
                                       {"tflite/sequence.tflite", "--feed '[[[1,2]],[[3,4]],[[5,6]]]'"}})
      AddModel(model, {model}, flags);
    Ok("convert shapes/model.pb shapes.onnx");
    AddModel("shapes.onnx", {"shapes.onnx"}, feed);
    Ok("convert keras/tagger.keras tagger.onnx");
    AddModel("tagger.onnx", {"tagger.onnx"}, "--feed '[[3,1,0]]'");
    for (const std::string& name : ListFolder(Path("tutorial"))) {
      const char* feeds = name == "broadcasting.json" ? "--feed '[[1]]'"
                          : name == "sharing.json"    ? "--feed 'left=[[1,2]]' --feed 'right=[[3,4]]'"
                                                      : "";
      AddModel("tutorial/" + name, {"tutorial/" + name}, feeds);
    }
    for (const std::string& name : ListFolder(Path("ops"))) recordings_.push_back({"ops/" + name, "ops/" + name});

    for (const char* copy : {"drawing.npy", "drawing.npz"})
      Ok(fmt::format("run shapes/model.pb {} --fetch image -o {}", feed, copy));
    for (const char* file : {"shapes/triangle.json", "drawing.npy", "drawing.npz"})
      originals_.push_back({file, "", fmt::format("run shapes/model.pb --feed {}", file)});
    originals_.push_back({"drawing.npy", "", "run shapes/model.pb --each drawing.npy"});
    AddData();
    originals_.push_back({"shapes/expected.json", "", "run shapes/model.pb --expect shapes/expected.json " + feed});
  }

  void AddData() {
    std::filesystem::copy("testdata/data", Path("data"), std::filesystem::copy_options::recursive);
    TestGraph graph;
    graph.Op("Shape", {graph.Input("x")}, {}, "y");
    PutModel("shape.pb", graph.model);
    graph = {};
    graph.Op("Shape", {graph.Input("input_ids", DType::kInt32, {kUnknownDim, kUnknownDim})}, {}, "y");
    PutModel("tokens.pb", graph.model);
    const auto add = [&](const std::string& file, std::string_view command) {
      originals_.push_back({"data/" + file, "", fmt::format("run {}data/{}", command, file)});
    };
    for (const char* file :
         {"exif8.jpg", "deep.png", "pictures/animated.webp", "pictures/lzw.tiff", "pictures/palette.gif",
          "pictures/palette.bmp", "clips/a.flac", "clips/a.mp3", "clips/a.ogg", "clips/s24.wav"})
      add(file, "shape.pb --feed x=");
    for (const char* file : {"items.zip", "items.tar.gz", "items.tar.zst"}) add(file, "shape.pb --each ");
    for (const char* file : {"rows.csv.gz", "rows.csv.zst"}) add(file, "shape.pb --columns a,b --each ");
    if (Call("run shape.pb --each data/rows.parquet").status != 4) add("rows.parquet", "shape.pb --each ");
    for (const char* file : {"bpe.json", "wordpiece.json"})
      add(file, R"(tokens.pb --feed 'text="A café"' --tokenizer )");
  }

  void AddModel(const std::string& model, const std::vector<std::string>& files, std::string_view flags) {
    for (const std::string& file : files) originals_.push_back({file, model, fmt::format("run {} {}", model, flags)});
  }

  // A flipped byte can make a valid graph that never ends or wants a terabyte, so the two flags are given.
  void Check(const std::string& command) {
    const auto start = std::chrono::steady_clock::now();
    const Outcome outcome = Call(command + " --timeout 4 --max-memory 1G", "ulimit -t 5;");
    slowest_ = std::max<std::chrono::duration<double>>(slowest_, std::chrono::steady_clock::now() - start);
    ASSERT_LE(outcome.status, 5) << command << '\n' << outcome.err;
    EXPECT_THAT(outcome.err, testing::Not(testing::HasSubstr("a bug in tensorctl"))) << command;
    ++statuses_[outcome.status];
    if (outcome.status == 5) fmt::print("{}\n  {}", command, outcome.err);
  }

  std::vector<Original> originals_;
  std::vector<Original> recordings_;  // Large, so picked seldom.
  std::array<int, 6> statuses_{};
  std::chrono::duration<double> slowest_{};
};

TEST_F(DamagedCopies, EndWithAStatusOfOurOwn) {
  for (const Original& original : originals_) Ok(original.run);
  const char* wanted = std::getenv("TENSORCTL_DAMAGED_COPIES");
  const int64_t count = wanted != nullptr ? ParseInteger(wanted).value() : 150;
  for (int64_t seed = 0; seed < count; ++seed) {
    std::mt19937 random(seed);
    const std::vector<Original>& choices = random() % 16 == 0 ? recordings_ : originals_;
    const Original& original = choices[random() % choices.size()];
    SCOPED_TRACE(fmt::format("copy {}, of {}", seed, original.file));
    const std::string whole = Get(original.file);
    Put(original.file, Damaged(whole, random));
    if (!original.run.empty()) Check(original.run);
    constexpr const char* kOthers[] = {"validate {}", "inspect {}", "convert {} out.pbtxt --optimize",
                                       "convert {} out.onnx", "convert {} out.tflite"};
    if (!original.model.empty())
      Check(fmt::format(fmt::runtime(kOthers[random() % std::size(kOthers)]), original.model));
    Put(original.file, whole);
  }
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  EXPECT_LT(usage.ru_maxrss, 2'000'000'000 / 1024);
  for (size_t status = 0; wanted != nullptr && status < statuses_.size(); ++status)
    fmt::print("status {}: {} commands\n", status, statuses_[status]);
  if (wanted != nullptr) fmt::print("slowest {:.2f} s, largest {} MiB\n", slowest_.count(), usage.ru_maxrss / 1024);
}

}  // namespace
}  // namespace tensorctl

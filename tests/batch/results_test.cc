// What a job writes, and what it never overwrites or mixes.
#include <filesystem>
#include <random>

#include "lib/base/input_file.h"
#include "lib/codecs/image.h"
#include "lib/codecs/numpy.h"
#include "tests/batch/data_test.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using Results = DataTest;

TEST_F(Results, KeepKeysAsTheyWereTyped) {
  Put("rows.csv", "key,a,b\n007,1,2\n-42,5,x\n=1+1,0,0\n");
  Ys("sub.json --each rows.csv --keep key,a --output out.csv", 1);
  EXPECT_THAT(Get("out.csv"),
              AllOf(StartsWith("id,key,a,y,error\n0,007,1,-1.0,\n1,-42,5,,"), HasSubstr("2,'=1+1,0,0.0,\n")));
  Put("rows.jsonl", "{\"x\": 1, \"k\": 1.10}\n{\"x\": 2}\n");
  EXPECT_EQ(
      Ok("run count.json --each rows.jsonl --keep k"),
      "{\"id\": \"0\", \"k\": 1.10, \"outputs\": {\"y\": 1}}\n{\"id\": \"1\", \"k\": null, \"outputs\": {\"y\": 2}}");
  EXPECT_THAT(Refused("run sub.json --each rows.csv --keep kye", 2), HasSubstr("the columns are key, a, b"));
}

TEST_F(Results, GiveEveryNameAColumnOfItsOwn) {
  PutGraph("names.json", Input("x", "int32", "[null]"), "Neg", R"("x")",
           R"("error": "y", "id": "y", "outputs.id": "y", "x": "y")");
  Put("rows.csv", "x,error\n1,e\n");
  Ok("run names.json --each rows.csv --keep x,error --output out.csv");
  EXPECT_THAT(Get("out.csv"),
              StartsWith("id,x,inputs.error,outputs.error,outputs.outputs.id,outputs.id,outputs.x,error\n"));
}

TEST_F(Results, KeepTheirRankWithOneRow) {
  PutGraph("hits.json", Input("x", "float32", "[null, 3]") + Op("w", "Where", R"("x")"), "GatherNd", R"("x", "w")");
  Put("rows.jsonl", "[0, 7, 0]\n[0, 0, 0]\n[1, 2, 0]\n");
  for (const char* flags : {"", "--batch-size 3"})
    EXPECT_EQ(Ys(fmt::format("hits.json --each rows.jsonl {}", flags)), "[7.0] [] [1.0, 2.0]");
  Ok("run hits.json --each rows.jsonl --output out.csv");
  EXPECT_THAT(Get("out.csv"), HasSubstr("0,[7.0],\n"));
  PutEcho("steps.json", "float32", "[null, null, 2]");
  Put("steps.jsonl", "[[1, 2]]\n[[4, 3], [5, 6]]\n");
  EXPECT_THAT(Ok("run steps.json --each steps.jsonl --top-k 1"),
              AllOf(HasSubstr("\"classes\": [[1]]"), HasSubstr("\"classes\": [[0], [1]]")));
  EXPECT_THAT(Refused("run hits.json --each rows.jsonl --output out.npy"), HasSubstr("cannot be stacked"));
}

TEST_F(Results, TurnLogitsIntoProbabilities) {
  EXPECT_EQ(Ys("vector.json --feed '[[1000, 1000, -1000]]' --softmax"), "[[0.5, 0.5, 0.0]]");
  EXPECT_EQ(Ok("run vector.json --feed '[[-1000, 0, 0]]' --softmax --top-k 1"), R"({"classes": [1], "scores": [0.5]})");
  Ys("vector.json --feed '[[0.5, 0.5, 0]]' --softmax");
  EXPECT_THAT(messages_, HasSubstr("add up to 1 already"));
}

TEST_F(Results, StackWithARowForEachItem) {
  Put("rows.csv", "id,key,a,b\np,x,,2\nq,yy,5,3\n");
  Ys("sub.json --each rows.csv --output out.npy", 1);
  EXPECT_THAT(DecodeNpy(Bytes::Of(Get("out.npy"))).values<float>(), ElementsAre(testing::IsNan(), 2));
  Ys("sub.json --each rows.csv --keep key --output out.npz", 1);
  const std::vector<NamedTensor> arrays = DecodeNpz(Bytes::Of(Get("out.npz")));
  ASSERT_EQ(arrays.size(), 4);
  EXPECT_THAT(arrays[0].tensor.values<std::string>(), ElementsAre("p", "q"));
  EXPECT_THAT(arrays[1].tensor.values<std::string>(), ElementsAre("x", "yy"));
  EXPECT_EQ(EncodeNpy(arrays[2].tensor), Get("out.npy"));
  EXPECT_THAT(arrays[3].tensor.values<std::string>(), ElementsAre("a: the cell is empty", ""));
  Put("words.jsonl", "\"a\"\n\"long\"\n");
  Ok("run text.json --each words.jsonl --output words.npy");
  EXPECT_EQ(Get("words.npy"), EncodeNpy(Tensor::Vector<std::string>({"a", "long"})));
}

TEST_F(Results, ResumeAStack) {
  Put("rows.jsonl", "1\n2\n2.5\n4\n");
  Ys("count.json --each rows.jsonl --output out.npy --resume --fail-fast", 1);
  EXPECT_FALSE(PathExists(Path("out.npy")));
  Put("rows.jsonl", "1\n2\n3\n4\n");
  for (const char* note : {"resumed after 2", "resumed after 4"}) {
    Ys("count.json --each rows.jsonl --output out.npy --resume");
    EXPECT_THAT(messages_, HasSubstr(note));
    EXPECT_EQ(Get("out.npy"), EncodeNpy(Tensor::Vector<int32_t>({1, 2, 3, 4})));
  }
  EXPECT_FALSE(PathExists(Path("out.npy.partial")));
}

TEST_F(Results, AreComparedInAnyForm) {
  std::vector<std::string> forms = {"r.jsonl", "r.csv", "r.npy", "r.npz", "r/"};
  if (HasParquet()) forms.emplace_back("r.parquet");
  Put("rows.jsonl", "[0.1, 2, 3]\n[4, 5, 6]\n");
  for (const std::string& form : forms) Ok("run vector.json --each rows.jsonl --output " + form);
  Put("rows.jsonl", "[0.1, 2, 3]\n[4, 5, 7]\n[0, 0, 0]\n");
  Ok("run vector.json --each rows.jsonl --output other.csv");
  for (const std::string& a : forms) {
    for (const std::string& b : forms) EXPECT_EQ(Ok(fmt::format("diff {} {}", a, b)), "no difference");
    const Outcome outcome = Call(fmt::format("diff {} other.csv", a));
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.out, AllOf(StartsWith("tensor 1/y: 1 of 3 values differ"), HasSubstr("item 2: only in B")));
  }
}

TEST_F(Results, BecomePictures) {
  PutEcho("planes.json", "float32", "[null, 3, null, null]");
  Ok("run planes.json --feed pictures/plain.bmp --mean 127.5 --scale 1/127.5 --pixel-range=-1,1 --output out.png");
  EXPECT_TRUE(Identical(DecodeImage(Get("out.png"), 0), DecodeImage(Get("pictures/plain.bmp"), 0)));
  Ys("planes.json --feed pictures/plain.bmp --scale 1/255 --output out.jpg");
  EXPECT_THAT(messages_, HasSubstr("--pixel-range"));
  PutEcho("scores.json", "float32", "[null, 2, 2, 5]");
  Put("in/a.json", "[[[0, 0, 0, 0, 1], [1, 0, 0, 0, 0]], [[0, 1, 0, 0, 0], [0, 0, 1, 0, 0]]]");
  Ok("run scores.json --each in --top-k 1 --to png --output masks/");
  EXPECT_THAT(DecodeImage(Get("masks/a.json.png"), 0).ToInts(), ElementsAre(4, 0, 1, 2));
  EXPECT_THAT(
      Refused("run scores.json --feed '[[[[0,0,0,0,0],[0,0,0,0,0]],[[0,0,0,0,0],[0,0,0,0,0]]]]' --output a.png"),
      HasSubstr("--top-k 1"));
}

TEST_F(Results, NeverReplaceTheModelOrASource) {
  Put("rows.csv", "a,b\n1,2\n");
  Put("list", "rows.csv\n");
  Put("0.npy", EncodeNpy(Tensor::Vector<int32_t>({1, 2})));
  fs::create_symlink("rows.csv", Path("link.csv"));
  const std::string before = Get("rows.csv") + Get("0.npy") + Get("count.json");
  for (const char* arguments : {"count.json --feed '[1]' -o ./count.json", "sub.json --each rows.csv -o link.csv",
                                "sub.json --each 'r*.csv' -o rows.csv", "sub.json --each @list -o rows.csv",
                                "count.json --each 0.npy -o 0.npy", "count.json --each 0.npy -o ./"}) {
    EXPECT_THAT(Refused(fmt::format("run {}", arguments), 2), HasSubstr("would replace"));
  }
  EXPECT_EQ(Get("rows.csv") + Get("0.npy") + Get("count.json"), before);
  Ok("run count.json --feed 0.npy -o 0.npy");
}

TEST_F(Results, GoThroughALinkAndKeepAFilesMode) {
  Put("rows.jsonl", "1\n");
  for (const auto& [name, source] :
       {std::pair("a.csv", "--each rows.jsonl"), {"b.npy", "--each rows.jsonl"}, {"c.json", "--feed [1]"}}) {
    const std::string real = Path(fmt::format("real_{}", name));
    fs::create_symlink(real, Path(name));
    const std::string command = fmt::format("run count.json {} -o {}", source, name);
    Ok(command);
    fs::permissions(real, static_cast<fs::perms>(0662));
    Ok(command);
    EXPECT_TRUE(fs::is_symlink(Path(name)));
    EXPECT_EQ(fs::status(real).permissions(), static_cast<fs::perms>(0662)) << name;
  }
}

TEST_F(Results, OfTwoJobsNeverShareAFolder) {
  Put("rows.jsonl", "1\n2\n");
  Ok("run count.json --each rows.jsonl -o out/");
  Put("rows.jsonl", "5\n");
  EXPECT_THAT(Refused("run count.json --each rows.jsonl -o out/"), HasSubstr("such as 1.npy"));
  EXPECT_EQ(Get("out/0.npy"), EncodeNpy(Tensor::Scalar(1)));
  Put("rows.jsonl", "5\n0.5\n6\n");
  Ys("count.json --each rows.jsonl -o out/", 1);
  EXPECT_THAT(ListFolder(Path("out")), ElementsAre(".tensorctl.progress", "0.npy", "2.npy"));
  Ok("run count.json --each rows.jsonl -o shards/ --shard 0/2");
  EXPECT_THAT(Refused("run vector.json --each rows.jsonl -o shards/ --shard 1/2"), HasSubstr("another model"));
  Ys("count.json --each rows.jsonl -o shards/ --shard 1/2", 1);
}

TEST_F(Results, AreNotResumedOnceTheirRowsMeanSomethingElse) {
  Put("rows.csv", "a,b\n1,2\n");
  Ok("run sub.json --each rows.csv -o out.csv");
  EXPECT_THAT(Refused("run sub.json --each rows.csv -o out.csv --resume --keep a"), HasSubstr("other flags"));
  Put("rows.csv", "b,a\n1,2\n");
  EXPECT_THAT(Refused("run sub.json --each rows.csv -o out.csv --resume"), HasSubstr("the header or the files"));
  Put("in/a.json", "1");
  Ok("run count.json --each in -o out.jsonl");
  Put("in/a.json", "1");
  Ok("run count.json --each in -o out.jsonl --resume");
  Put("in/a.json", "2");
  Refused("run count.json --each in -o out.jsonl --resume");
}

// The record is as the first release wrote it.
TEST_F(Results, GoOnFromARecordOfVersion1) {
  Put("rows.csv", "ID,a,b\np,1,2\n,,\nq,5,1\n,,\nr,3,4\n");
  Put("out.csv.partial", "id,y,error\n0,-1.0,\n1,4.0,\n2,-");
  Put(".out.csv.progress",
      "tensorctl progress 1 job 89d465ea467b0b5b items                   2 failed                   0 "
      "hash 252c3e75ba1530cb bytes                  26\n");
  Ok("run sub.json --each rows.csv -o out.csv --resume");
  EXPECT_EQ(Get("out.csv"), "id,y,error\n0,-1.0,\n1,4.0,\n2,-1.0,\n");
}

TEST_F(Results, NeverComeFromASourceThatWasRewritten) {
  std::string rows;
  for (int i = 0; i < 200000; ++i) rows += "1000\n";
  Put("rows.jsonl", rows);
  // The job cannot get far before its first line is read, since the pipe fills up.
  const Outcome outcome =
      Call("run count.json --each rows.jsonl --threads 2 -o pipe.jsonl",
           "mkfifo pipe.jsonl && { (read line; echo 7 > rows.jsonl; cat > /dev/null) < pipe.jsonl & } &&");
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.err, HasSubstr("rows.jsonl: it was rewritten"));
}

TEST_F(Results, HaveTheSameBitsWhicheverRowsRunTogether) {
  std::mt19937 random(20);
  const auto number = [&] { return std::uniform_real_distribution<float>(-1, 1)(random); };
  Tensor weights(DType::kFloat32, {3, 40});
  std::ranges::generate(weights.mutable_values<float>(), number);
  Put("w.npy", EncodeNpy(weights));
  const std::string nodes =
      Input("x", "float32", "[null, 3]") + R"({"id": "w", "op": "constant", "value": {"npy": "w.npy"}}, )";
  PutGraph("dense.json", nodes + Op("m", "MatMul", R"("x", "w")"), "Softmax", R"("m")");
  std::string rows;
  for (int i = 0; i < 700; ++i) rows += fmt::format("{},{},{},{}\n", i, number(), number(), number());
  Put("all.csv", "id,p,q,r\n" + rows);
  Put("shifted.csv", "id,p,q,r\nbad,,,\n" + rows);
  const std::string all = Ys("dense.json --each all.csv");
  EXPECT_TRUE("! " + all == Ys("dense.json --each shifted.csv", 1));

  // A model that mixes its rows gets them one at a time.
  PutGraph("centered.json", Input("x", "float32", "[null, 3]") + Op("m", "Mean", R"("x", 0)"), "Sub", R"("x", "m")");
  Put("two.csv", "p,q,r\n1,2,3\n5,5,5\n");
  EXPECT_EQ(Ys("centered.json --each two.csv"), "[0.0, 0.0, 0.0] [0.0, 0.0, 0.0]");
  const std::string count = Op("s", "Shape", R"("x")") + Op("n", "Prod", R"("s", 0)") +
                            R"({"id": "c", "op": "Cast", "inputs": ["n"], "attrs": {"DstT": "float32"}}, )";
  PutGraph("counted.json", Input("x", "float32", "[null, 3]") + count, "Mul", R"("x", "c")");
  EXPECT_EQ(Ys("counted.json --each two.csv"), "[3.0, 6.0, 9.0] [15.0, 15.0, 15.0]");
}

TEST_F(Results, SayThatRandomNumbersAreReset) {
  const std::string noise = R"({"id": "n", "op": "RandomUniform", "inputs": [[1]], "attrs": {"dtype": "float32"}}, )";
  PutGraph("noisy.json", Input("x", "float32", "[null]") + noise, "Add", R"("x", "n")");
  Put("rows.jsonl", "0\n0\n");
  const std::string same = Ys("noisy.json --each rows.jsonl");
  EXPECT_THAT(messages_, HasSubstr("random numbers"));
  EXPECT_NE(Ys("noisy.json --each rows.jsonl --keep-state"), same);
}

TEST_F(Results, KeepOddNamesAsText) {
  TestGraph g;
  std::vector<std::string> inputs;
  for (const char* name : {"left/x", "right/x", "a=b", "-v", "[1]", "it's\n  ##error", "入", "出"})
    inputs.push_back(g.Input(name, DType::kFloat32, {}));
  g.Op("AddN", inputs, {}, "y");
  PutModel("odd.pb", g.model);
  for (const char* command :
       {"run odd.pb", "run odd.pb --feed nothing=1", "bench odd.pb --runs 1", "diff odd.pb sub.json"}) {
    const Outcome outcome = Call(command);
    EXPECT_THAT(outcome.out + outcome.err, AllOf(HasSubstr("##error"), testing::Not(HasSubstr("\n  ##error"))))
        << command;
  }
  const std::string shown = Ok("inspect odd.pb");
  const std::string pasted = shown.substr(shown.find("tensorctl run"));
  float power = 1;
  for (size_t end = 0; (end = pasted.find(".npy", end + 1)) != std::string::npos; power *= 2) {
    const size_t start = pasted.rfind('=', end) + 1;
    Put(pasted.substr(start, end + 4 - start), EncodeNpy(Tensor::Scalar(power)));
  }
  Put("pasted.sh",
      fmt::format("PATH='{}':$PATH\n{}", fs::read_symlink("/proc/self/exe").parent_path().string(), pasted));
  Call("--version", "bash pasted.sh > sum;");
  EXPECT_EQ(Get("sum"), "{\"y:0\": 255.0}\n") << pasted;
}

}  // namespace
}  // namespace tensorctl

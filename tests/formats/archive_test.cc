// Models in tar and zip archives, and the folders that hubs hand out.
#include <filesystem>
#include <numeric>

#include "lib/base/input_file.h"
#include "lib/codecs/little_endian.h"
#include "lib/formats/load_model.h"
#include "tests/cli/program.h"

namespace tensorctl {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

struct Member {
  std::string name;
  std::string content;
  char type = '0';  // As in a tar header: 1 and 2 are links, 3 a device, 5 a folder.
  uint64_t stated_size = content.size();
};
using Members = std::vector<Member>;

constexpr size_t kRecord = 512;

std::string Tar(const Members& members) {
  std::string tar;
  for (const Member& member : members) {
    std::string header(kRecord, '\0');
    const auto put = [&](size_t offset, const std::string& text) { header.replace(offset, text.size(), text); };
    put(0, member.name);
    put(100, "0000644");
    put(124, fmt::format("{:011o}", member.stated_size));
    put(148, fmt::format("        {}{}", member.type, member.type == '1' || member.type == '2' ? "other" : ""));
    put(257, "ustar\0"s + "00");
    const auto add = [](int sum, unsigned char byte) { return sum + byte; };
    put(148, fmt::format("{:06o}", std::accumulate(header.begin(), header.end(), 0, add)) + '\0');
    tar += header + member.content + std::string(-member.content.size() % kRecord, '\0');
  }
  return tar + std::string(2 * kRecord, '\0');
}

uint32_t Crc32(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return ~crc;
}

// Of stored blocks, so that a test can find its content.
std::string Gzip(std::string_view content) {
  std::string file = "\x1f\x8b\x08\0\0\0\0\0\0\3"s;
  for (std::string_view rest = content; !rest.empty();) {
    const std::string_view block = rest.substr(0, 0xffff);
    rest.remove_prefix(block.size());
    AppendField<uint8_t>(file, rest.empty());
    AppendField<uint16_t>(file, block.size());
    AppendField<uint16_t>(file, ~block.size());
    file += block;
  }
  AppendField<uint32_t>(file, Crc32(content));
  AppendField<uint32_t>(file, content.size());
  return file;
}

std::string Zip(const Members& members) {
  std::string file;
  std::string directory;
  for (const Member& member : members) {
    std::string shared = "\x14\0\0\x08\0\0\0\0\x21\0"s;  // Version 2.0, UTF-8, stored, in 1980.
    AppendField<uint32_t>(shared, Crc32(member.content));
    AppendField<uint32_t>(shared, member.content.size());
    AppendField<uint32_t>(shared, member.content.size());
    AppendField<uint32_t>(shared, member.name.size());
    directory += "PK\1\2\x14\0"s + shared + std::string(10, '\0');
    AppendField<uint32_t>(directory, file.size());
    directory += member.name;
    file.append("PK\3\4").append(shared).append(member.name).append(member.content);
  }
  std::string end = "PK\5\6\0\0\0\0"s;
  AppendField<uint16_t>(end, members.size());
  AppendField<uint16_t>(end, members.size());
  AppendField<uint32_t>(end, directory.size());
  AppendField<uint32_t>(end, file.size());
  return file + directory + end + "\0\0"s;
}

Members operator+(Members first, const Members& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

constexpr const char* kLookup = R"( --signature lookup --feed 'examples=[{"word": "blue"}]')";

class Archive : public ProgramTest {
 protected:
  void SetUp() override {
    ProgramTest::SetUp();
    fs::create_directory(Path("tmp"));
    setenv("TMPDIR", Path("tmp").c_str(), 1);
  }

  void TearDown() override {
    previous_.empty() ? unsetenv("TMPDIR") : setenv("TMPDIR", previous_.c_str(), 1);
    EXPECT_THAT(ListFolder(Path("tmp")), testing::IsEmpty());
    ProgramTest::TearDown();
  }

  Members FilesOf(const std::string& folder, const std::string& prefix = "") const {
    Members members;
    for (const auto& entry : fs::recursive_directory_iterator(Path(folder))) {
      const std::string name = entry.path().lexically_relative(Path(folder));
      if (entry.is_regular_file()) members.push_back({prefix + name, Get(fmt::format("{}/{}", folder, name))});
    }
    return members;
  }

  // The model has variables and an asset, which are read after it is loaded.
  void ExpectServed(const std::string& model) const {
    EXPECT_EQ(Ok("run " + model + kLookup), Ok("run served"s + kLookup));
    EXPECT_EQ(Call("diff served " + model).status, 0);
  }

  std::string RefusedArchive(const std::string& content, int status = 3) const {
    Put("model", content);
    const std::string message = RefusedAtOnce("run model", status);
    EXPECT_THAT(message, AllOf(HasSubstr("error: model"), Not(HasSubstr(".tensorctl"))));
    return message;
  }

 private:
  std::string previous_ = getenv("TMPDIR") != nullptr ? getenv("TMPDIR") : "";
};

TEST_F(Archive, HoldsASavedModelInAnyUsualPlace) {
  for (const char* prefix : {"", "./", "3/", "mod\xc3\xa8le/", "encoder/tensorflow2/default/1/"}) {
    SCOPED_TRACE(prefix);
    const Members members = FilesOf("served/7", prefix) +
                            Members{{"README", "text"}, {"__MACOSX/a/._saved_model.pb", "x"}, {"._model.pb", "x"}};
    for (const std::string& content : {Tar(members), Gzip(Tar(members)), Zip(members)}) {
      Put("model", content);
      ExpectServed("model");
    }
  }
}

TEST_F(Archive, MayBePipedOrInSeveralGzipMembers) {
  const std::string tar = Tar(FilesOf("served"));
  Put("model", Gzip(tar.substr(0, 700)) + Gzip(tar.substr(700)) + "\0\0\0"s);
  ExpectServed("model");
  EXPECT_EQ(Call("run -"s + kLookup, "cat model |").out, Call("run served"s + kLookup).out);
}

TEST_F(Archive, WorksInEverySubcommandUnderItsOwnName) {
  Put("m.zip", Zip(FilesOf("served") + Members{{"sample.npy", "x"}}));
  EXPECT_THAT(Ok("inspect m.zip --json"), HasSubstr(R"("m.zip/7/variables/variables")"));
  EXPECT_EQ(Call("validate m.zip").status, Call("validate served").status);
  Ok("convert m.zip again/");
  EXPECT_EQ(Ok("run again"s + kLookup), Ok("run served"s + kLookup));
}

TEST_F(Archive, HoldsCheckpointsAndSeveralModels) {
  Put("both.tar", Tar(FilesOf("v2", "new/") + FilesOf("served/7", "a/") + FilesOf("served/7", "b/")));
  EXPECT_THAT(Refused("run both.tar"), HasSubstr("name one: both.tar/a/saved_model.pb, both.tar/b/saved_model.pb"));
  ExpectServed("both.tar/b");
  Ok("diff v2 both.tar/new");
  EXPECT_THAT(Refused("run both.tar/c"), HasSubstr("both.tar/c: No such file"));

  Members values = FilesOf("v2", "run/");
  std::erase_if(values, [](const Member& member) { return member.name.ends_with(".meta"); });
  Put("values.tar", Tar(values));
  Put("alone/graph.meta", Get("v2/model.ckpt.meta"));
  EXPECT_THAT(Refused("run values.tar"), HasSubstr("--checkpoint"));
  Ok("diff v2 alone --checkpoint values.tar");
}

TEST_F(Archive, FilesLastAsLongAsTheModel) {
  Put("model", Tar(FilesOf("served")));
  std::optional<Model> model = LoadModel(Path("model"));
  const std::string asset = model->assets.begin()->second;
  EXPECT_TRUE(PathExists(asset));
  model.reset();
  EXPECT_FALSE(PathExists(asset));
}

// The feed is a pipe, which opens once the model has been unpacked.
TEST_F(Archive, FilesGoWithAStoppedProcess) {
  Put("model", Tar(FilesOf("served")));
  const std::string stop = "& exec 3>feed; ls -A tmp >seen; kill $!; wait $!; }";
  EXPECT_EQ(Call("run model --signature lookup --feed examples=@feed " + stop, "mkfifo feed && {").status, 128 + 15);
  EXPECT_THAT(Get("seen"), HasSubstr(".tensorctl"));
}

TEST_F(Archive, AJobOnOneCanBeResumed) {
  Put("model", Gzip(Tar(FilesOf("served"))));
  Put("rows.jsonl", "{\"examples\": {\"word\": \"blue\"}}\n");
  Ok("run model --signature lookup --each rows.jsonl --output results.jsonl");
  const std::string results = Get("results.jsonl");
  Ok("run model --signature lookup --each rows.jsonl --output results.jsonl --resume");
  EXPECT_EQ(Get("results.jsonl"), results);
}

TEST_F(Archive, NoMemberLeavesTheFolder) {
  for (const std::string& name : {"../out"s, "a/../../out"s, Path("tmp/out")}) {
    EXPECT_THAT(RefusedArchive(Tar({{name, "x"}})), HasSubstr(name + ": its path leads outside"));
    EXPECT_THAT(RefusedArchive(Zip({{name, "x"}})), HasSubstr(name + ": its path leads outside"));
  }
  EXPECT_THAT(RefusedArchive(Tar({{"other", "x"}, {"a", "", '1'}})), HasSubstr("a: it is a link"));
  EXPECT_THAT(RefusedArchive(Tar({{"a", "", '2'}, {"a/b", "x"}})), HasSubstr("a: it is a link"));
  EXPECT_THAT(RefusedArchive(Tar({{"a", "", '3'}})), HasSubstr("a: it is a pipe or device"));
  EXPECT_THAT(RefusedArchive(Tar({{"a", "x"}, {"a/b", "x"}})), HasSubstr("both a file and a folder"));
}

TEST_F(Archive, SizeCountAndDepthAreBounded) {
  EXPECT_THAT(RefusedArchive(Tar({{"a", "", '0', 1 << 30}})), HasSubstr("the limit is 1032 times its size"));
  EXPECT_THAT(RefusedArchive(Tar(Members(65537, {"a/", "", '5'}))), HasSubstr("limit of 65536"));
  std::string deep;
  for (int i = 0; i < 32; ++i) deep += "a/";
  EXPECT_THAT(RefusedArchive(Tar({{deep + "b", "x"}})), HasSubstr("33 deep, and the limit is 32"));
  Put("model", Tar({{"a", std::string(1 << 20, 'x'), '0', 512 << 20}}));
  EXPECT_THAT(Refused("run model --max-memory 256M", 5), HasSubstr("memory"));
}

TEST_F(Archive, DamageIsNamed) {
  const Members members = {{"notes", "some text"}, {"model.pb", std::string(3000, 'x')}};
  const std::string tar = Tar(members);
  for (const std::string& whole : {tar, Gzip(tar), Zip(members)}) {
    for (const size_t size : {kRecord + 4, 2 * kRecord, 2 * kRecord + 9, 5 * kRecord})
      EXPECT_THAT(RefusedArchive(whole.substr(0, size)), HasSubstr("truncated")) << size;
  }
  EXPECT_THAT(RefusedArchive(Gzip(tar).substr(0, Gzip(tar).size() - 2)), HasSubstr("truncated"));
  const auto changed = [](std::string file) { return file.replace(file.find("some"), 4, "same"); };
  EXPECT_THAT(RefusedArchive(changed(Gzip(tar))), HasSubstr("checksum"));
  EXPECT_THAT(RefusedArchive(changed(Zip(members))), HasSubstr("notes: the archive is truncated, damaged"));
  EXPECT_THAT(RefusedArchive(Gzip("node { }")), HasSubstr("is not a tar archive"));
}

TEST_F(Archive, WhatItHoldsIsNamed) {
  EXPECT_THAT(RefusedArchive(Tar({{"a/1.tflite", "\x1c\0\0\0TFL3"s}})),
              HasSubstr("model/a/1.tflite: it is a TFLite model, but is damaged"));
  EXPECT_THAT(RefusedArchive(Tar({{"a", "x"}, {"b", "x"}})), HasSubstr("model: the folder has no saved_model.pb"));
  EXPECT_THAT(RefusedArchive(Zip({{"config.json", "{}"}, {"model.weights.h5", "x"}})),
              HasSubstr("not a valid Keras model"));
  EXPECT_THAT(RefusedArchive(Zip({{"x.npy", "x"}})), HasSubstr("a NumPy archive"));
}

TEST_F(Archive, AHuggingFaceFolderIsFoundOrNamed) {
  Put("hub/config.json", "{}");
  Put("hub/tf_model.h5", MapFile("testdata/keras/line.weights.h5").view);
  EXPECT_THAT(Refused("run hub", 4), AllOf(HasSubstr("hub/tf_model.h5"), HasSubstr("saved_model=True")));
  // Its first byte is one that a SavedModel begins with.
  Put("hub/model.safetensors", "\x08\1\0\0\0\0\0\0{\"__metadata__\": {}}"s);
  EXPECT_THAT(Refused("run hub/model.safetensors", 4), HasSubstr("hub/model.safetensors: it is a safetensors file"));
  for (const Member& member : FilesOf("served/7", "hub/saved_model/1/")) Put(member.name, member.content);
  ExpectServed("hub");
}

}  // namespace
}  // namespace tensorctl

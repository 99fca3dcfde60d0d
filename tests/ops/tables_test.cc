// Lookup tables against std::map, and the files that they may be filled from.
#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <random>

#include "lib/base/output_file.h"
#include "lib/ops/state/table.h"
#include "tests/runtime/test_graph.h"

namespace tensorctl {
namespace {

using testing::HasSubstr;

void ExpectActsAsAMap(Table& table) {
  std::map<int64_t, int64_t> expected;
  std::mt19937 random(6);
  for (int64_t step = 0; step < 3000; ++step) {
    const int64_t key = 64 * static_cast<int64_t>(random() % 200);  // They collide in a dense table.
    const Tensor keys = Tensor::Vector<int64_t>({key});
    ASSERT_EQ(table.Find(keys, Tensor::Scalar<int64_t>(-1)).ToInt(), expected.contains(key) ? expected[key] : -1);
    if (random() % 3 == 0) {
      table.Remove(keys);
      expected.erase(key);
    } else {
      table.Insert(keys, Tensor::Vector<int64_t>({expected[key] = step}));
    }
    if (step % 500 == 0)
      std::apply([&](const Tensor& all, const Tensor& values) { table.Import(all, values); }, table.Export());
    ASSERT_EQ(table.size(), std::ssize(expected));
  }
}

TEST(Tables, ActAsMaps) {
  const Table::Layout layout{"table", DType::kInt64, DType::kInt64, {}, {}, true};
  ExpectActsAsAMap(*MakeHashTable(layout));
  ExpectActsAsAMap(*MakeDenseTable(layout, {Tensor::Scalar<int64_t>(-1), Tensor::Scalar<int64_t>(-2), 4, 0.8F}));
}

class VocabularyFile : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    graph_.model.folder = folder_ + "/model";
    MakeFolders(graph_.model.folder);
    WriteFile(folder_ + "/outside", "b\t1\n");
    const std::string table =
        graph_.Op("HashTableV2", {}, {{"key_dtype", DType::kString}, {"value_dtype", DType::kInt64}});
    const std::string fill = graph_.Op("InitializeTableFromTextFileV2", {table, graph_.Input("file", DType::kString)},
                                       {{"key_index", int64_t{0}}, {"value_index", int64_t{1}}});
    const std::string keys = graph_.Const(Tensor::Vector<std::string>({"a", "b", "c"}));
    graph_.Op("LookupTableFindV2", {table, keys, graph_.Const(Tensor::Scalar<int64_t>(-1)), '^' + fill}, {}, "found");
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  static Feeds Named(const std::string& path) { return {{"file", Tensor::Scalar(path)}}; }

  std::string folder_ = std::filesystem::temp_directory_path() / "tensorctl-table-XXXXXX";
  TestGraph graph_;
};

TEST_F(VocabularyFile, IsReadAsPeopleSaveIt) {
  WriteFile(folder_ + "/model/words",
            "\xef\xbb\xbf"
            "a\t7\r\nb\t8\r\n");
  EXPECT_THAT(graph_.Fetch(Named("words"), {"found"})[0].ToInts(), testing::ElementsAre(7, 8, -1));
  WriteFile(folder_ + "/model/words", "a\t7\nb\n");
  EXPECT_THAT(graph_.Refusal(Named("words"), {"found"}), HasSubstr("line 2: it has 1 columns"));
}

TEST_F(VocabularyFile, MustBeInsideTheModelsFolder) {
  for (const std::string& path : {std::string("../outside"), folder_ + "/outside", folder_ + "/model/../outside"}) {
    EXPECT_THAT(graph_.Refusal(Named(path), {"found"}), HasSubstr("outside its folder"));
  }
  std::filesystem::create_symlink(folder_ + "/outside", folder_ + "/model/link");
  EXPECT_THAT(graph_.Refusal(Named("link"), {"found"}), HasSubstr("leads out of its folder"));
}

}  // namespace
}  // namespace tensorctl

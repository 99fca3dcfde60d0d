// Rows as people keep them.
#include <random>

#include "lib/codecs/csv.h"
#include "lib/codecs/little_endian.h"
#include "lib/formats/checkpoint/table.h"
#include "lib/sources/cells.h"
#include "tests/batch/data_test.h"

namespace tensorctl {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using RowFiles = DataTest;

std::string Utf16(std::string_view latin1) {
  std::string text = "\xff\xfe";
  for (const char letter : latin1) text.append(1, letter) += '\0';
  return text;
}

TEST_F(RowFiles, GiveTheCleanResultHoweverTheyWereSaved) {
  for (const std::string& table : std::vector<std::string>{
           "a,b\r1.5,2\r5,3\r", "a,b\r\r\n1.5,2\r\r\n5,3\r\r\n", "A , B\n+1.5,02\n5,3", "a,b\n1.5,2,\n\n5,3,\n,\n,\n",
           "Report,\n,\na,b\n1.5,2\n5,3\n", "# one\n# two, three\nb;a\n2;1,5\n3;5\n",
           "Exported,today\na,b\n1.5,2\n5,3\n", "sep=|\na|b\n1.5|2\n5|3\n",
           "Group,,\nnote,a,b\n\"two\nlines\",1.5,2\n\"Hi\" there,5,3\n", "a\tb\tn\n1.5\t2\t\"x\n5\t3\ty\n",
           Utf16("a\tb\r\n1.5\t2\r\n5\t3\r\n")}) {
    Put("rows.csv", table);
    EXPECT_EQ(Ys("sub.json --each rows.csv"), "-0.5 2.0") << table;
    EXPECT_THAT(messages_, Not(HasSubstr("warning"))) << table;
  }
}

TEST_F(RowFiles, TakeNoRowForTheHeader) {
  Put("words.csv", "word\none\nx\na; b\n");
  EXPECT_EQ(Ys("text.json --each x=words.csv"), R"("one" "x" "a; b")");
  Put("bare.csv", "1,2,3\n4,5,6\n");
  EXPECT_EQ(Ys("vector.json --each bare.csv"), "[1.0, 2.0, 3.0] [4.0, 5.0, 6.0]");
  EXPECT_THAT(messages_, HasSubstr("taken for a row"));
  Put("pandas.csv", ",0,1,2\n0,4,5,6\n");
  EXPECT_EQ(Ys("vector.json --each pandas.csv"), "[4.0, 5.0, 6.0]");
}

TEST_F(RowFiles, KeepEachRowInItsPlace) {
  Put("rows.csv", "a,b\n1,2\n,\n5,3\n");
  EXPECT_EQ(Ys("sub.json --each rows.csv", 1), "-1.0 ! 2.0");
  Put("rows.csv", "a,b,note\n1,2,\"5 inch\n5,3,b\n9,1,\"c\"\n");
  EXPECT_EQ(Ys("sub.json --each rows.csv", 1), "! 2.0 8.0");
  EXPECT_THAT(messages_, HasSubstr("(line 2): it has a stray quote"));
  Put("rows.csv", "a,b,note\n1,2,\"x\n5,3,y\"\n");
  EXPECT_EQ(Ys("sub.json --each rows.csv"), "-1.0");
  EXPECT_THAT(messages_, HasSubstr("quotes make one row of lines 2 to 3"));
  Put("a.csv", "a\n1\n\n3\n");
  Put("b.csv", "b\n10\n20\n30\n\n");
  EXPECT_EQ(Ys("sub.json --each a=a.csv --each b=b.csv", 1), "-9.0 ! -27.0");
  Put("a.csv", "id,a\np,1\nq,2\n");
  Put("b.csv", "id,b\np,1\nr,2\n");
  EXPECT_EQ(Ys("sub.json --each a=a.csv --each b=b.csv", 1), "0.0 !");
  EXPECT_THAT(messages_, HasSubstr("b has the id r"));
}

TEST_F(RowFiles, GuessNoAmbiguousNumber) {
  Put("rows.csv", "a;b\n1,5;6.000\n1\u00a0234,5;\u22124\n");
  EXPECT_EQ(Ys("sub.json --each rows.csv", 1), "! 1238.5");
  for (const char* table : {"a;b\n1.234,5;1.000\n", "a,b\n\"1,234.5\",\"1,000\"\n"}) {
    Put("rows.csv", table);
    EXPECT_EQ(Ys("sub.json --each rows.csv"), "234.5");
  }
  Put("rows.csv", "a;b\n1,234;1\n");
  EXPECT_EQ(Ys("sub.json --each rows.csv", 1), "!");
  EXPECT_THAT(messages_, HasSubstr("comma is decimal or groups thousands"));
  Put("rows.csv", "x\n007\n2.0\n2.5\n3000000000\n");
  EXPECT_EQ(Ys("count.json --each rows.csv", 1), "7 2 ! !");
}

TEST_F(RowFiles, MakeAVectorOfColumns) {
  Put("rows.csv", "id,p,name,q,r,label\n9,1,x,2,3,0\n");
  EXPECT_EQ(Ys("vector.json --each rows.csv"), "[1.0, 2.0, 3.0]");
  EXPECT_THAT(messages_, HasSubstr("x takes the columns p, q, r"));
  Put("rows.csv", "p,q,r,s\n1,2,3,4\n");
  EXPECT_EQ(Ys("vector.json --each rows.csv", 1), "!");
  EXPECT_THAT(messages_, HasSubstr("--columns"));
  EXPECT_EQ(Ys("vector.json --each rows.csv --columns q..s"), "[2.0, 3.0, 4.0]");
  EXPECT_EQ(Ys("vector.json --each rows.csv --keep q"), "[1.0, 3.0, 4.0]");
  EXPECT_EQ(Ys("sub.json --each rows.csv --columns a=S --columns b=p"), "3.0");
  EXPECT_THAT(Refused("run vector.json --each rows.csv --columns p,q,t", 2), HasSubstr("--columns names t"));
}

TEST_F(RowFiles, MentionFeaturesThatNoColumnGives) {
  const std::string parser =
      R"({"id": "p", "op": "ParseSingleExample", "inputs": ["x", -1.0, -1.0], "attrs": {"num_sparse": 0,
      "sparse_keys": [], "sparse_types": [], "dense_keys": ["age", "income"], "Tdense": ["float32", "float32"],
      "dense_shapes": [[], []]}}, )";
  PutGraph("example.json", Input("x", "string", "[]") + parser, "Identity", R"("p:0")");
  Put("rows.csv", "Income,page\n5,3\n");
  EXPECT_EQ(Ys("example.json --each rows.csv"), "-1.0");
  EXPECT_THAT(messages_, AllOf(HasSubstr("no column gives the feature age"), HasSubstr("not used: page")));
  Put("rows.csv", "income,agee\n5,3\n");
  EXPECT_EQ(Ys("example.json --each rows.csv", 1), "!");
  EXPECT_THAT(messages_, HasSubstr("did you mean age?"));
  Put("rows.jsonl", "{\"age\": 1}\n{\"income\": 2}\n");
  EXPECT_EQ(Ys("example.json --each rows.jsonl"), "1.0 -1.0");
  EXPECT_THAT(messages_, Not(HasSubstr("warning")));
}

TEST_F(RowFiles, DecodeMarkedTextAndPassOtherBytesOn) {
  Put("rows.csv", Utf16("x\nZ\xfcrich\n"));
  EXPECT_EQ(Ys("text.json --each rows.csv"), "\"Zürich\"");
  Put("rows.csv", "x\n\xfc\n");
  Put("rows.jsonl", "{\"x\": \"\xfc\"}\n");
  for (const char* source : {"--each rows.csv", "--each rows.jsonl"}) {
    EXPECT_EQ(Ys(fmt::format("text.json {}", source)), R"({"b64": "/A=="})");
    EXPECT_THAT(messages_, HasSubstr("not UTF-8"));
  }
  Put("wide.json", Utf16(Get("vector.json")));
  Put("feed.json", Utf16("[[1, 3, 2]]"));
  Put("labels.txt", Utf16("a\r\n\xe9\r\nc\r\n"));
  EXPECT_THAT(Ok("run wide.json --feed feed.json --top-k 1 --labels labels.txt"), HasSubstr("[\"é\"]"));
  Put("rows.csv", Utf16("x\na\n") + '\0');
  EXPECT_THAT(Refused("run text.json --each rows.csv"), HasSubstr("says UTF-16LE"));
}

TEST_F(RowFiles, AreDecompressedAndChecked) {
  for (const char* name : {"rows.csv.gz", "rows.csv.zst"}) {
    EXPECT_EQ(Ys(fmt::format("sub.json --each {}", name)), "-1.0 2.0");
    Put(name, Get(name).substr(0, Get(name).size() - 3));
    Ys(fmt::format("sub.json --each {}", name), 3);
    EXPECT_THAT(messages_, HasSubstr("truncated"));
  }
}

TEST_F(RowFiles, AreToldByContentAndNeverBecomeOneString) {
  std::string length;
  AppendField<uint64_t>(length, 3);
  std::string record;
  for (const std::string& part : {length, std::string("one")})
    record += part + Fixed32Bytes(Checksum().Add(part).Masked());
  Put("spark/part-00000", record + record);
  Put("spark/part-00001", "");
  Put("spark/part-00002-a.json", "{\"x\": \"two\"}\n");
  Put("spark/_SUCCESS", "{}");
  Put("spark/README.md", "Rows");
  Call("--version", "gzip < /dev/null | tee spark/part-00003.json.gz > spark/part-00004.csv.gz;");
  EXPECT_EQ(Ys("text.json --each spark"), R"("one" "one" "two")");
  EXPECT_EQ(Ys("text.json --each - < spark/part-00000"), R"("one" "one")");
  Put("mixed/a.txt", "text");
  Put("mixed/b", record);
  EXPECT_EQ(Ys("text.json --each mixed", 1), R"("text" !)");
}

TEST_F(RowFiles, HaveAnItemALineOnRequest) {
  Put("lines.txt", "\xef\xbb\xbf one\r\n\r\n\"two\"\r\n\r\n");
  EXPECT_EQ(Ys("text.json --each lines.txt --lines"), R"(" one" "" "\"two\"")");
  Ys("text.json --each lines.txt");
  EXPECT_THAT(messages_, HasSubstr("is one string; --lines"));
  EXPECT_EQ(Ys("sub.json --each rows.csv.gz --lines --scale 2"), "-1.0 2.0");
  EXPECT_THAT(messages_, AllOf(HasSubstr("--lines does not apply"), HasSubstr("--scale had no effect")));
}

TEST_F(RowFiles, TakeArchivesAsFolders) {
  ASSERT_EQ(Call("--version", "gzip -dk items.tar.gz;").status, 0);
  for (const char* archive : {"items.zip", "items.tar", "items.tar.gz", "items.tar.zst"}) {
    EXPECT_EQ(Ok(fmt::format("run count.json --each {}", archive)),
              "{\"id\": \"a.json\", \"outputs\": {\"y\": 2}}\n{\"id\": \"b/é.json\", \"outputs\": {\"y\": 3}}");
  }
  EXPECT_EQ(Ys("count.json --each 'items.tar.*'"), "2 3 2 3");
  Put("items.tar", Get("items.tar").substr(0, 2048));
  EXPECT_THAT(Refused("run count.json --each items.tar"), HasSubstr("truncated"));
}

TEST_F(RowFiles, ReadParquet) {
  if (!HasParquet()) GTEST_SKIP() << "this build has no Arrow";
  EXPECT_EQ(Ys("vector.json --each rows.parquet"), "[1.0, 2.0, 3.0] [4.0, 5.0, 6.0] [7.0, 8.0, 9.0]");
  EXPECT_EQ(Ys("sub.json --each rows.parquet", 1), "1.25 ! 2.75");
  EXPECT_THAT(Ok("run vector.json --each rows.parquet --keep key,number,day,kind"),
              AllOf(HasSubstr(R"("key": "007", "number": 9007199254740993, "day": "2026-01-05", "kind": "u")"),
                    HasSubstr(R"("key": null)")));
  PutGraph("shape.json", Input("image", "uint8", "[null, null, null, 3]"), "Shape", R"("image")");
  EXPECT_EQ(Ys("shape.json --each rows.parquet"), "[1, 4, 6, 3] [1, 4, 6, 3] [1, 4, 6, 3]");
  Put("cut.parquet", Get("rows.parquet").substr(0, 500));
  EXPECT_THAT(Refused("run vector.json --each cut.parquet"), HasSubstr("damaged"));
}

TEST_F(RowFiles, UnwrapServingRequests) {
  Put("rows.json", R"({"instances": [{"a": 1, "b": 2}, {"a": 5, "b": 3}]})");
  EXPECT_EQ(Ys("sub.json --feed rows.json"), "[-1.0, 2.0]");
  EXPECT_EQ(Ys(R"(sub.json --feed '{"inputs": {"a": [1], "b": [2]}}')"), "[-1.0]");
  EXPECT_EQ(Ys(R"(count.json --feed '{"instances": [4, 5]}')"), "[4, 5]");
  PutGraph("named.json", Input("inputs", "int32", "[null]"), "Neg", R"("inputs")");
  Put("columns.json", R"({"inputs": [4]})");
  EXPECT_EQ(Ys("named.json --feed columns.json"), "[-4]");
  Put("rows.json", R"({"instances": [{"a": 1, "b": 2}, {"a": 5, "c": 3}]})");
  EXPECT_THAT(Refused("run sub.json --feed rows.json"), HasSubstr("instance 1 has other keys"));
  Put("other.json", R"({"signature_name": "other", "instances": [1]})");
  EXPECT_THAT(Refused("run count.json --feed other.json"), HasSubstr("--signature other"));
}

TEST(ShortDecimals, AreRoundedAsAnyOtherNumberIs) {
  std::mt19937 random(20);
  int read = 0;
  for (int round = 0; round < 20000; ++round) {
    std::string cell;
    for (size_t i = random() % 18; i > 0; --i) cell += "0123456789012345678901234.-"[random() % 27];
    double number = 0;
    if (!ReadShortDecimal(cell, number)) continue;
    ASSERT_EQ(number, NumberInCell(cell, DecimalMark::kPoint)) << cell;
    ++read;
  }
  EXPECT_GT(read, 5000);
}

TEST(CsvFields, GiveBackWhatWasWritten) {
  std::mt19937 random(20);
  CsvFields fields;
  for (int round = 0; round < 2000; ++round) {
    std::vector<std::string> texts(1 + random() % 4);
    std::string record;
    for (std::string& text : texts) {
      for (size_t i = random() % 5; i > 0; --i) text += "a,\"\n ;"[random() % 6];
      record += CsvField(text) + ',';
    }
    record.pop_back();
    fields.Split(record, {});
    ASSERT_EQ(fields.size(), texts.size()) << record;
    for (size_t i = 0; i < texts.size(); ++i) ASSERT_EQ(fields[i], texts[i]) << record;
  }
}

}  // namespace
}  // namespace tensorctl

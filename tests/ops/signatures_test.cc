// Compares the op table with TensorFlow's registry, as record_signatures.py wrote it down. We may accept more than
// TensorFlow does, but nothing less and nothing else.
#include <gmock/gmock.h>

#include <deque>
#include <fstream>

#include "lib/ops/core/signature.h"
#include "lib/ops/registry.h"

namespace tensorctl {
namespace {

// Whether an argument is a Ref is left out: ops such as RefSwitch hand on any tensor.
void ExpectSameArgs(const std::vector<ArgSpec>& ours, const std::vector<ArgSpec>& theirs) {
  ASSERT_EQ(ours.size(), theirs.size());
  for (size_t i = 0; i < ours.size(); ++i) {
    SCOPED_TRACE(theirs[i].name);
    EXPECT_EQ(ours[i].name, theirs[i].name);
    EXPECT_EQ(ours[i].number_attr, theirs[i].number_attr);
    EXPECT_EQ(ours[i].type_list_attr, theirs[i].type_list_attr);
    // Old ops name a resource by a string, which here is that resource.
    const bool is_handle = theirs[i].dtype == DType::kString && ours[i].dtype == DType::kResource;
    if (theirs[i].dtype == DType::kUnknown) {
      EXPECT_EQ(ours[i].type_attr, theirs[i].type_attr);
    } else if (ours[i].type_attr.empty() && !is_handle) {
      EXPECT_EQ(ours[i].dtype, theirs[i].dtype);
    }
  }
}

void ExpectAccepts(const AttrSpec& ours, const AttrSpec& theirs) {
  SCOPED_TRACE(theirs.name);
  EXPECT_TRUE(ours.kind == theirs.kind && ours.is_list == theirs.is_list);
  if (ours.allowed_dtypes.bits != 0 && theirs.allowed_dtypes.bits != 0) {
    EXPECT_EQ(ToString(ours.allowed_dtypes | theirs.allowed_dtypes), ToString(ours.allowed_dtypes));
  }
  if (!ours.allowed_strings.empty()) {
    EXPECT_THAT(ours.allowed_strings, testing::IsSupersetOf(theirs.allowed_strings));
  }
  if (theirs.default_value) {
    EXPECT_EQ(ours.default_value ? ToString(*ours.default_value) : "no default", ToString(*theirs.default_value));
  }
}

void ExpectMatches(const OpSignature& ours, const OpSignature& theirs) {
  ExpectSameArgs(ours.inputs, theirs.inputs);
  ExpectSameArgs(ours.outputs, theirs.outputs);
  for (const AttrSpec& attr : theirs.attrs) {
    const auto found = std::ranges::find(ours.attrs, attr.name, &AttrSpec::name);
    EXPECT_NE(found, ours.attrs.end()) << "no attribute " << attr.name;
    if (found != ours.attrs.end()) ExpectAccepts(*found, attr);
  }
}

TEST(Signatures, MatchTensorFlows) {
  // SignatureOf remembers a row by its address, and points into its text.
  static std::deque<std::string> fields;
  static std::deque<OpDef> rows;
  std::ifstream file("testdata/op_signatures.txt");
  std::string header;
  std::getline(file, header);
  ASSERT_THAT(header, testing::StartsWith("# Version 1,"));
  const auto read = [&](char end) -> std::string_view {
    std::getline(file, fields.emplace_back(), end);
    return fields.back();
  };
  while (file.peek() != EOF) {
    const OpDef& theirs = rows.emplace_back(OpDef{read('\t'), read('\t'), read('\t'), read('\n')});
    SCOPED_TRACE(theirs.name);
    const OpDef* ours = FindOp(theirs.name);
    ASSERT_NE(ours, nullptr);
    ExpectMatches(SignatureOf(*ours), SignatureOf(theirs));
  }
}

}  // namespace
}  // namespace tensorctl

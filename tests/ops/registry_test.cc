#include "lib/ops/registry.h"

#include <gtest/gtest.h>

#include <fstream>

#include "lib/ops/core/signature.h"
#include "lib/ops/unsupported.h"

namespace tensorctl {
namespace {

TEST(Registry, EveryRowIsComplete) {
  for (const OpDef* op : AllOps()) {
    SCOPED_TRACE(op->name);
    EXPECT_NO_THROW(SignatureOf(*op));
    EXPECT_NE(op->infer, nullptr);
    EXPECT_EQ(op->cpu == nullptr, op->has(kView));
  }
}

TEST(Registry, AnAliasLeadsToACanonicalRowOfTheSameKind) {
  for (const OpDef* op : AllOps()) {
    if (op->alias.empty()) continue;
    SCOPED_TRACE(op->name);
    const OpDef* canonical = FindOp(op->alias);
    ASSERT_NE(canonical, nullptr);
    EXPECT_EQ(canonical->alias, "");
    EXPECT_EQ(canonical->role, op->role);
    EXPECT_EQ(canonical->function, op->function);
    EXPECT_EQ(SignatureOf(*canonical).inputs.size(), SignatureOf(*op).inputs.size());
  }
}

// Reads the header, so that a new handle needs no second list.
TEST(Registry, EveryHandleNamesACanonicalRow) {
  std::ifstream header("lib/ops/handles.h");
  int count = 0;
  for (std::string line; std::getline(header, line);) {
    if (!line.starts_with("inline constexpr OpHandle")) continue;
    const size_t start = line.find('"') + 1;
    const OpDef* op = FindOp(line.substr(start, line.rfind('"') - start));
    EXPECT_TRUE(op != nullptr && op->alias.empty()) << line;
    ++count;
  }
  EXPECT_GT(count, 0);
}

TEST(Registry, WhatIsKnownOfUnsupportedOpsNeverAppliesToARow) {
  EXPECT_TRUE(IsUnsupportedOpFor(OpPurpose::kGradient, "CudnnRNNBackpropV3"));
  EXPECT_FALSE(IsUnsupportedOpFor(OpPurpose::kGradient, "Conv2DBackpropInput"));
  EXPECT_TRUE(IsUnsupportedOpFor(OpPurpose::kPipelineEnd, "QueueDequeueManyV2"));
  EXPECT_FALSE(IsUnsupportedOpFor(OpPurpose::kPipelineEnd, "IteratorGetNextAsOptional"));
  EXPECT_FALSE(IsUnsupportedOpFor(OpPurpose::kPipeline, "SaveV2"));
}

TEST(Registry, ACategoryComesFromTheFamilyOrTheCanonicalRow) {
  EXPECT_EQ(CategoryOf("DepthwiseConv2dNative"), OpCategory::kConvolution);
  EXPECT_EQ(CategoryOf("QuantizedMatMul"), OpCategory::kMatMul);
  EXPECT_EQ(CategoryOf("LookupTableFind"), OpCategory::kMinorLayer);
  EXPECT_EQ(CategoryOf("RandomStandardNormal"), OpCategory::kOther);
  EXPECT_EQ(CategoryOf("FractionalMaxPool"), OpCategory::kResampling);
}

}  // namespace
}  // namespace tensorctl

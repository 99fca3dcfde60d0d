#include "lib/ops/registry.h"

#include <gtest/gtest.h>

#include "lib/ops/core/signature.h"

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

}  // namespace
}  // namespace tensorctl

#include <gmock/gmock.h>

#include "lib/base/input_file.h"
#include "lib/base/text.h"
#include "lib/ops/registry.h"

namespace tensorctl {
namespace {

TEST(OpList, IsCurrent) {
  const Bytes page = MapFile("docs/ops.md");
  const std::vector<std::string_view> parts = SplitText(page.view.substr(page.view.find("\n## ")), '`');
  std::vector<std::string_view> listed;
  for (size_t i = 1; i < parts.size(); i += 2) listed.push_back(parts[i]);
  std::vector<std::string_view> names;
  for (const OpDef* op : AllOps()) {
    if (!op->name.starts_with('@')) names.push_back(op->name);
  }
  EXPECT_THAT(listed, testing::ContainerEq(names)) << "run: python3 tests/ops/list_ops.py build/tensorctl";
}

}  // namespace
}  // namespace tensorctl

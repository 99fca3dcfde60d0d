// One worker's share of a job: every count-th item, from item `index` on.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lib/base/function_ref.h"

namespace tensorctl {

struct Shard {
  int64_t index = 0;
  int64_t count = 1;
  bool is_named = false;  // Whether --shard was given, even as 0/1.

  // "out.csv" becomes "out-00002-of-00008.csv".
  std::string OwnPath(const std::string& path) const;
};

// "I/N", "auto" or "auto/N". `variable` reads the environment, as getenv does. Anything else is a usage error.
Shard ParseShard(std::string_view text, FunctionRef<const char*(const char*)> variable);

}  // namespace tensorctl

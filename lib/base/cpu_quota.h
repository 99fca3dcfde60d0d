// How much CPU time a container, or any other Linux control group, gives this process.
#pragma once

#include <optional>
#include <string>

namespace tensorctl {

// In cores, rounded up: the tightest quota of the process's group and those above it, under cgroup v1 or v2.
// Nothing if there is none. /proc and /sys are looked for under `root`.
std::optional<int> CpuQuota(const std::string& root = "");

}  // namespace tensorctl

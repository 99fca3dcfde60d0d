#include "lib/base/cpu_quota.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <fstream>

#include "lib/base/text.h"

namespace tensorctl {
namespace {

// No limit is spelled "max" in v2 and -1 in v1.
std::optional<int> QuotaOfGroup(const std::string& folder, bool is_v2) {
  double quota = 0;
  double period = 0;
  if (is_v2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    if (quota > 0) std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<double>(std::ceil(quota / period), INT_MAX));
}

}  // namespace

std::optional<int> CpuQuota(const std::string& root) {
  std::optional<int> tightest;
  // Lines such as "4:cpu,cpuacct:/docker/1f3a" for v1, and "0::/user.slice" for v2.
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, group)) {
    const bool is_v2 = controllers.empty();
    if (!is_v2 && std::ranges::count(SplitText(controllers, ','), "cpu") == 0) continue;
    const std::string mount = root + (is_v2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // A container may see only its own group, mounted as the top one, under a path that still names it in full.
    if (group != "/") group += '/';
    for (size_t end = group.find('/'); end != std::string::npos; end = group.find('/', end + 1)) {
      const std::optional<int> quota = QuotaOfGroup(mount + group.substr(0, end), is_v2);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
    }
  }
  return tightest;
}

}  // namespace tensorctl

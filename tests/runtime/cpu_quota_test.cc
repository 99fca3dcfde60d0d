#include "lib/base/cpu_quota.h"

#include "tests/cli/program.h"

namespace tensorctl {
namespace {

using CpuQuotas = ProgramTest;

TEST_F(CpuQuotas, TakesTheTightestOfNestedV2Groups) {
  EXPECT_EQ(CpuQuota(Path("")), std::nullopt);
  Put("proc/self/cgroup", "0::/pods/a:b/c\n");
  Put("sys/fs/cgroup/pods/a:b/c/cpu.max", "max 100000\n");
  EXPECT_EQ(CpuQuota(Path("")), std::nullopt);
  Put("sys/fs/cgroup/pods/a:b/cpu.max", "400000 100000\n");
  EXPECT_EQ(CpuQuota(Path("")), 4);
  Put("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  EXPECT_EQ(CpuQuota(Path("")), 3);
  Put("sys/fs/cgroup/pods/a:b/c/cpu.max", "1000 100000\n");
  EXPECT_EQ(CpuQuota(Path("")), 1);
}

TEST_F(CpuQuotas, ReadsAV2ContainersOwnGroup) {
  Put("proc/self/cgroup", "0::/\n");
  Put("sys/fs/cgroup/cpu.max", "200000 100000\n");
  EXPECT_EQ(CpuQuota(Path("")), 2);
}

TEST_F(CpuQuotas, ReadsAV1GroupThatIsMountedAsTheTopOne) {
  Put("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f3a\n0::/\n");
  Put("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "1000\n");
  Put("sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "1000\n");
  Put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n");
  Put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(CpuQuota(Path("")), std::nullopt);
  Put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "150000\n");
  EXPECT_EQ(CpuQuota(Path("")), 3);
}

}  // namespace
}  // namespace tensorctl

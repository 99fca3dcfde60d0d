#pragma once

namespace tensorctl {

// While one lives, a buffer of more than 4 MiB, more than 256 MiB in all and a loop of more than a few dozen steps are
// refused, so that time goes to many inputs and not to large ones.
class SmallRuns {
 public:
  SmallRuns();
  SmallRuns(const SmallRuns&) = delete;
  ~SmallRuns();
};

}  // namespace tensorctl

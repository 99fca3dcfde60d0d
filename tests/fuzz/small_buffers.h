#pragma once

namespace tensorctl {

// While one lives, a buffer of more than a few MiB is refused, so that time goes to many inputs and not to large ones.
class SmallBuffers {
 public:
  SmallBuffers();
  SmallBuffers(const SmallBuffers&) = delete;
  ~SmallBuffers();
};

}  // namespace tensorctl

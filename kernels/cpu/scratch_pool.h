// Where large Scratch comes from: one pool for all threads, so that each does not keep the most that it ever needed.
#pragma once

#include "lib/base/page_pool.h"

namespace tensorctl::cpu {

PagePool& ScratchPool();

}  // namespace tensorctl::cpu

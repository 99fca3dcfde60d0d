#include "kernels/cpu/scratch.h"

#include <vector>

#include "lib/base/shape.h"

namespace tensorctl::cpu {
namespace {

struct Buffer {
  Pages pages;
  int64_t floats = 0;
};

thread_local std::vector<Buffer> buffers;  // One per depth of nesting.
thread_local size_t depth = 0;

}  // namespace

Scratch::Scratch(int64_t floats) {
  if (depth == buffers.size()) buffers.emplace_back();
  Buffer& buffer = buffers[depth];
  if (buffer.floats < floats) {
    buffer = {};
    buffer = {AllocatePages(MultiplyDims(floats, sizeof(float))), floats};
  }
  data_ = reinterpret_cast<float*>(buffer.pages.get());
  ++depth;
}

Scratch::~Scratch() { --depth; }

}  // namespace tensorctl::cpu

#include "kernels/gpu/backend.h"

#include "lib/base/text.h"

namespace tensorctl::gpu {

void Backend::WithStream(FunctionRef<void(Stream&)> work) {
  Attach();
  std::unique_ptr<Stream> stream;
  {
    const std::lock_guard lock(mutex_);
    if (!idle_streams_.empty()) {
      stream = std::move(idle_streams_.back());
      idle_streams_.pop_back();
    }
  }
  if (!stream) stream = NewStream();
  // After a fault the stream may still hold work, so it is not kept.
  work(*stream);
  stream->Wait();
  const std::lock_guard lock(mutex_);
  idle_streams_.push_back(std::move(stream));
}

void FailOutOfMemory(std::string_view device, size_t needed, size_t free, size_t total) {
  Fail(ErrorKind::kResource, "out of memory on {}: {} more is needed, but only {} of its {} is free", device,
       ByteSizeText(needed), ByteSizeText(free), ByteSizeText(total));
}

}  // namespace tensorctl::gpu

#include "kernels/gpu/backend.h"

#include "lib/base/text.h"

namespace tensorctl::gpu {

std::unique_ptr<Recording> Stream::Record(FunctionRef<void()> enqueue) {
  if (!BeginRecording()) return nullptr;
  const auto end = [&] {
    is_recording_ = false;
    return EndRecording();
  };
  is_recording_ = true;
  try {
    enqueue();
  } catch (const Error&) {
    end();
    return nullptr;  // Enqueuing directly meets it again, unless recording was the cause.
  } catch (...) {
    end();
    throw;
  }
  return end();
}

std::shared_ptr<Stream> Backend::BorrowStream() {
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
  return {stream.release(), [this](Stream* used) {
            const std::lock_guard lock(mutex_);
            idle_streams_.emplace_back(used);
          }};
}

void Backend::Complete(Stream& stream, FunctionRef<void(Stream&)> work) {
  Attach();
  try {
    work(stream);
  } catch (...) {
    stream.Wait();  // If the device has failed, that is the better error.
    throw;
  }
  stream.Wait();
}

void FailOutOfMemory(std::string_view device, size_t needed, size_t free, size_t total) {
  Fail(ErrorKind::kResource, "out of memory on {}: {} more is needed, but only {} of its {} is free", device,
       ByteSizeText(needed), ByteSizeText(free), ByteSizeText(total));
}

}  // namespace tensorctl::gpu

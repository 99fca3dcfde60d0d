// The process's worker threads, and the queue that they serve. A thread starts when a task first finds none idle, so a
// command with no parallel work starts none.
#pragma once

#include <exception>
#include <functional>

namespace tensorctl {

// For one of the ThreadCount() - 1 workers. It must not throw.
void EnqueueTask(std::function<void()> task);

// The tasks that no thread has taken yet. A free worker takes one at once.
int QueuedTasks();

// Tasks that may add more, and that one thread waits for. That thread serves the queue meanwhile.
class TaskGroup {
 public:
  TaskGroup() = default;
  TaskGroup(const TaskGroup&) = delete;

  void Run(std::function<void()> task);
  // Throws the first exception of a task. Tasks that had not begun by then are skipped.
  void Wait();

 private:
  // The queue's lock guards these.
  int unfinished_ = 0;
  std::exception_ptr failure_;
};

// One step of waiting for another thread without giving up the core.
inline void PauseWhileSpinning() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace tensorctl

#include "lib/base/workers.h"

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>

#include "lib/base/error.h"
#include "lib/base/parallel.h"

namespace tensorctl {
namespace {

struct TaskQueue {
  using Lock = std::unique_lock<std::mutex>;

  void Push(std::function<void()> task, const Lock& /*held*/) {
    if (idle <= std::ssize(tasks) && started < ThreadCount() - 1) StartWorker();
    tasks.push_back(std::move(task));
    ++size;
    changed.notify_one();
  }

  // Linux often starts a thread on its maker's core, most of all in a virtual machine, and moves one of the two only
  // milliseconds later. So a worker is held to the other cores until it has the lock.
  void StartWorker() {
    cpu_set_t cores{};
    sched_getaffinity(0, sizeof(cores), &cores);
    try {
      std::thread worker([this, cores] {
        Lock lock(mutex);
        sched_setaffinity(0, sizeof(cores), &cores);
        Serve(lock, [] { return false; });
      });
      CPU_CLR(sched_getcpu(), &cores);
      pthread_setaffinity_np(worker.native_handle(), sizeof(cores), &cores);  // Fails if there is no other.
      worker.detach();
    } catch (const std::system_error& error) {
      Fail(ErrorKind::kResource, "a thread cannot be started: {}; try fewer --threads", error.what());
    }
    ++started;
    ++idle;
  }

  // Waking a thread takes longer than a small op, and one task is often soon followed by another.
  void WatchForTask() const {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
    while (size.load(std::memory_order_relaxed) == 0 && std::chrono::steady_clock::now() < deadline)
      PauseWhileSpinning();
  }

  // The calling thread is counted as idle.
  void Serve(Lock& lock, FunctionRef<bool()> is_done) {
    while (true) {
      changed.wait(lock, [&] { return !tasks.empty() || is_done(); });
      if (is_done()) return;
      std::function<void()> task = std::move(tasks.front());
      tasks.pop_front();
      --size;
      --idle;
      lock.unlock();
      task();
      task = nullptr;
      lock.lock();
      ++idle;
      if (!tasks.empty() || is_done()) continue;
      lock.unlock();
      WatchForTask();
      lock.lock();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> tasks;
  std::atomic<int> size = 0;  // Of `tasks`, for those that do not hold the lock.
  int started = 0;
  int idle = 0;
};

TaskQueue& Queue() {
  static auto* const queue = new TaskQueue();  // Never destroyed: workers may outlast main.
  return *queue;
}

}  // namespace

void EnqueueTask(std::function<void()> task) { Queue().Push(std::move(task), TaskQueue::Lock(Queue().mutex)); }

int QueuedTasks() { return Queue().size.load(std::memory_order_relaxed); }

void TaskGroup::Run(std::function<void()> task) {
  const auto run = [this, task = std::move(task)] {
    TaskQueue::Lock lock(Queue().mutex);
    std::exception_ptr failure = failure_;
    lock.unlock();
    try {
      if (!failure) task();
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (!failure_) failure_ = failure;
    if (--unfinished_ == 0) Queue().changed.notify_all();
  };
  TaskQueue::Lock lock(Queue().mutex);
  Queue().Push(run, lock);
  ++unfinished_;
}

void TaskGroup::Wait() {
  TaskQueue::Lock lock(Queue().mutex);
  ++Queue().idle;
  Queue().Serve(lock, [&] { return unfinished_ == 0; });
  --Queue().idle;
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace tensorctl

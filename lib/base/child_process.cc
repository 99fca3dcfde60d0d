// The child answers through a pipe: the size of a text, a byte that is 0 or an ErrorKind plus 1, and the text.
#include "lib/base/child_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "lib/base/error.h"

namespace tensorctl {
namespace {

constexpr size_t kAnswerHeaderSize = sizeof(uint64_t) + 1;

template <class Resource>
void SetSoftLimit(Resource resource, rlim_t value) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = std::min(value, limit.rlim_max);
  setrlimit(resource, &limit);
}

void WriteToParent(int pipe, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(pipe, bytes.data(), bytes.size());
    if (count < 0) _exit(1);
    bytes.remove_prefix(count);
  }
}

[[noreturn]] void Answer(int pipe, int outcome, std::string_view text) {
  const uint64_t size = text.size();
  WriteToParent(pipe, std::string(reinterpret_cast<const char*>(&size), sizeof size) + static_cast<char>(outcome));
  WriteToParent(pipe, text);
  _exit(0);
}

[[noreturn]] void ServeParent(int pipe, int64_t cpu_seconds, FunctionRef<std::string()> work) {
  // The parent's handlers would remove its temporary files.
  for (int signal = 1; signal < NSIG; ++signal) {
    if (std::signal(signal, SIG_DFL) == SIG_IGN && signal != SIGXCPU) std::signal(signal, SIG_IGN);
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  SetSoftLimit(RLIMIT_CORE, 0);
  SetSoftLimit(RLIMIT_CPU, cpu_seconds);
  const int nowhere = open("/dev/null", O_WRONLY);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere, stream);
  try {
    Answer(pipe, 0, work());
  } catch (const Error& error) {
    Answer(pipe, static_cast<int>(error.kind()) + 1, error.what());
  } catch (...) {
    _exit(1);
  }
}

std::string ReadFromChild(int pipe) {
  std::string answer;
  std::string block(1 << 16, '\0');
  for (ssize_t count = 1; count > 0 || (count < 0 && errno == EINTR);) {
    count = read(pipe, block.data(), block.size());
    answer.append(block, 0, std::max<ssize_t>(count, 0));
  }
  return answer;
}

}  // namespace

std::optional<std::string> RunInChildProcess(int64_t cpu_seconds, FunctionRef<std::string()> work) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) Fail(ErrorKind::kResource, "cannot make a pipe: {}", std::strerror(errno));
  const pid_t child = fork();
  const int fork_error = errno;
  if (child == 0) {
    close(ends[0]);
    ServeParent(ends[1], cpu_seconds, work);
  }
  close(ends[1]);
  std::string answer = ReadFromChild(ends[0]);
  close(ends[0]);
  if (child < 0) Fail(ErrorKind::kResource, "cannot start a process: {}", std::strerror(fork_error));
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;

  if (answer.size() < kAnswerHeaderSize) return std::nullopt;
  uint64_t size = 0;
  std::memcpy(&size, answer.data(), sizeof size);
  const char outcome = answer[sizeof size];
  answer.erase(0, kAnswerHeaderSize);
  if (answer.size() != size) return std::nullopt;
  if (outcome != 0) throw Error(static_cast<ErrorKind>(outcome - 1), answer);
  return answer;
}

void LimitChildGrowth(uint64_t bytes) {
  char pages[32] = {};
  const int file = open("/proc/self/statm", O_RDONLY);
  if (read(file, pages, sizeof pages - 1) > 0)
    SetSoftLimit(RLIMIT_AS, std::strtoull(pages, nullptr, 10) * getpagesize() + bytes);
  close(file);
}

}  // namespace tensorctl

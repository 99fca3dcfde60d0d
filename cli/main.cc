// Sets up the process, runs one subcommand, and turns what it throws into a message and an exit status.
#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <stdexcept>

#include "cli/command.h"
#include "cli/console.h"
#include "lib/base/error.h"
#include "lib/base/output_file.h"

namespace tensorctl::cli {
namespace {

// By default glibc unmaps large freed blocks, and every run would fault their pages in again.
void KeepFreedMemory() {
#ifdef __GLIBC__
  constexpr int kLargestThreshold = 32 << 20;  // glibc's own limit.
  mallopt(M_MMAP_THRESHOLD, kLargestThreshold);
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
  mallopt(M_TOP_PAD, 1 << 20);
#endif
}

// A closed standard stream would leave its number to the next file, and messages would end up in a result.
// Opened the wrong way round, the stand-in still fails as a closed one does.
void HoldClosedStreams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

// Dies of the signal, rather than exiting with 128 + n, so that a shell's loop stops too.
void CleanUpAndStop(int signal) {
  RemoveTemporaryPaths();
  std::signal(signal, SIG_DFL);
  // Or else it would wait until the handler has returned.
  sigset_t own;
  sigemptyset(&own);
  sigaddset(&own, signal);
  pthread_sigmask(SIG_UNBLOCK, &own, nullptr);
  std::raise(signal);
}

void ReportLostMapping(int /*signal*/) { ExitAtOnce("a file became shorter or unreadable while it was in use"); }

// For what is not an Error.
[[noreturn]] void ReportException() {
  try {
    if (std::current_exception()) throw;
  } catch (const std::bad_alloc&) {
    ExitAtOnce("out of memory");
  } catch (const std::length_error&) {
    ExitAtOnce("out of memory");
  } catch (const std::runtime_error& error) {
    ExitAtOnce(error.what());
  } catch (const std::exception& error) {
    ExitAtOnce(fmt::format("a bug in tensorctl: {}", error.what()));
  }
  std::abort();
}

void HandleSignals() {
  for (int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGQUIT, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU}) {
    if (std::signal(signal, CleanUpAndStop) == SIG_IGN) std::signal(signal, SIG_IGN);  // As under nohup.
  }
  std::signal(SIGBUS, ReportLostMapping);
  std::signal(SIGXFSZ, SIG_IGN);  // The write then fails, as it does on a full disk.
}

ExitStatus StatusOf(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kUsage:
      return kMalformedCommand;
    case ErrorKind::kBadInput:
      return kBadInput;
    case ErrorKind::kUnsupported:
      return kNotSupported;
    default:
      return kResourceFailed;
  }
}

ExitStatus Main(int argc, char** argv) {
  try {
    const std::unique_ptr<DeclaredCommand> declared = ParseCommandLine(argc, argv);
    if (!declared) return kDone;
    const ExitStatus status = declared->command->Run();
    for (const auto& check : declared->flags.afterwards()) check();
#ifndef __SANITIZE_ADDRESS__
    RemoveTemporaryPaths();  // Such as an unpacked archive, which the command still holds.
    // Nothing is buffered, and freeing a large model node by node takes as long as reading it did.
    std::_Exit(status);
#endif
    return status;
  } catch (const Error& error) {
    PrintError(error);
    return StatusOf(error.kind());
  } catch (const std::exception&) {
    ReportException();
  }
}

}  // namespace
}  // namespace tensorctl::cli

int main(int argc, char** argv) {
  tensorctl::cli::KeepFreedMemory();
  setenv("OPENBLAS_NUM_THREADS", "1", 1);  // Our own threads call it.
  tensorctl::cli::HoldClosedStreams();
  tensorctl::cli::HandleSignals();
  tensorctl::SetRemarkPrinter(tensorctl::cli::PrintRemark);
  std::set_terminate(tensorctl::cli::ReportException);
  return tensorctl::cli::Main(argc, argv);
}

// Sets up the process, runs one subcommand, and turns what it throws into a message and an exit status.
#include <malloc.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <cstdlib>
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

// Dies of the signal, rather than exiting with 128 + n, so that a shell's loop stops too.
void CleanUpAndStop(int signal) {
  RemoveTemporaryPaths();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void ReportLostMapping(int /*signal*/) {
  constexpr std::string_view kMessage = "error: a file became shorter or unreadable while it was in use\n";
  RemoveTemporaryPaths();
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(kResourceFailed);
}

void HandleSignals() {
  for (int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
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
  const CommandInfo commands[] = {RunCommand(),   ValidateCommand(), InspectCommand(), ConvertCommand(),
                                  BenchCommand(), DiffCommand(),     OpsCommand(),     DevicesCommand()};
  try {
    const std::unique_ptr<Command> command = ParseCommandLine(commands, argc, argv);
    const ExitStatus status = command ? command->Run() : kDone;
#ifndef __SANITIZE_ADDRESS__
    // Nothing is buffered, and freeing a large model node by node takes as long as reading it did.
    std::_Exit(status);
#endif
    return status;
  } catch (const Error& error) {
    PrintError(error.kind() == ErrorKind::kInternal ? fmt::format("a bug in tensorctl: {}", error.what())
                                                    : error.what());
    return StatusOf(error.kind());
  } catch (const std::bad_alloc&) {
    PrintError("out of memory");
  } catch (const std::length_error&) {
    PrintError("out of memory");
  } catch (const std::exception& error) {
    PrintError(fmt::format("a bug in tensorctl: {}", error.what()));
  }
  return kResourceFailed;
}

}  // namespace
}  // namespace tensorctl::cli

int main(int argc, char** argv) {
  tensorctl::cli::KeepFreedMemory();
  tensorctl::cli::HandleSignals();
  return tensorctl::cli::Main(argc, argv);
}

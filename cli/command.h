// What a subcommand is. Only flags.cc sees the argument parser, which is slow to compile.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace tensorctl::cli {

enum ExitStatus : int {
  kDone = 0,
  kCheckFailed = 1,
  kMalformedCommand = 2,
  kBadInput = 3,
  kNotSupported = 4,
  kResourceFailed = 5,
};

// Ties a subcommand's arguments to its variables. `value` is the word that stands for a flag's value in the help.
class Flags {
 public:
  explicit Flags(CLI::App& app) : app_(app) {}

  void Argument(const char* name, std::string& target, const char* help);
  void Arguments(const char* name, std::vector<std::string>& target, const char* help);  // One or more.

  void Switch(const char* name, bool& target, const char* help);
  void Text(const char* name, const char* value, std::string& target, const char* help);
  void Repeated(const char* name, const char* value, std::vector<std::string>& target, const char* help);
  void Integer(const char* name, int64_t& target, int64_t least, int64_t most, const char* help);
  void Number(const char* name, double& target, const char* help);  // Finite and not negative.

 private:
  CLI::App& app_;
};

class Command {
 public:
  virtual ~Command() = default;

  virtual void Declare(Flags& flags) = 0;
  virtual ExitStatus Run() = 0;
};

struct CommandInfo {
  const char* name;
  const char* summary;
  const char* examples;  // Indented lines, which end the help.
  std::unique_ptr<Command> (*make)();
};

template <class T>
std::unique_ptr<Command> Make() {
  return std::make_unique<T>();
}

// The chosen command with its flags filled in, or null if the help or the version was printed.
std::unique_ptr<Command> ParseCommandLine(std::span<const CommandInfo> commands, int argc, char** argv);

// Each in the file of its name.
CommandInfo RunCommand();
CommandInfo ValidateCommand();
CommandInfo ConvertCommand();
CommandInfo BenchCommand();
CommandInfo DiffCommand();
CommandInfo InspectCommand();
CommandInfo OpsCommand();
CommandInfo DevicesCommand();

}  // namespace tensorctl::cli

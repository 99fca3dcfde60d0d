// What a subcommand is. Its flags are declared once, for the parser, the help, the man page and the shells.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace tensorctl::cli {

enum ExitStatus : int {
  kDone = 0,
  kCheckFailed = 1,
  kMalformedCommand = 2,
  kBadInput = 3,
  kNotSupported = 4,
  kResourceFailed = 5,
};

struct Flag {
  enum Kind { kArgument, kArguments, kSwitch, kSingle, kRepeated };

  Kind kind;
  const char* names = "";  // "MODEL", "--json" or "-o,--output".
  // What stands for its value in the help. Shells offer the lower-case words of "cpu|cuda[:N]".
  const char* value = "";
  const char* help = "";
  std::function<void(const std::string&)> store;

  bool is_argument() const { return kind == kArgument || kind == kArguments; }
};

// Ties a subcommand's arguments to its variables.
class Flags {
 public:
  void Argument(const char* name, std::string& target, const char* help);
  void Arguments(const char* name, std::vector<std::string>& target, const char* help);  // One or more.

  void Switch(const char* name, bool& target, const char* help);
  void Text(const char* name, const char* value, std::string& target, const char* help);
  void Repeated(const char* name, const char* value, std::vector<std::string>& target, const char* help);
  void Integer(const char* name, int64_t& target, int64_t least, int64_t most, const char* help);
  void Number(const char* name, double& target, const char* help);  // Finite and not negative.

  // A check for when the command has run without an error, such as whether a flag had any effect.
  void Afterwards(std::function<void()> check) { afterwards_.push_back(std::move(check)); }

  std::span<const Flag> all() const { return all_; }
  std::span<const std::function<void()>> afterwards() const { return afterwards_; }

 private:
  std::vector<Flag> all_;
  std::vector<std::function<void()>> afterwards_;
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

struct DeclaredCommand {
  explicit DeclaredCommand(const CommandInfo& info) : command(info.make()) { command->Declare(flags); }

  std::unique_ptr<Command> command;
  Flags flags;
};

// The chosen command with its flags filled in, or null if the help or the version was printed.
std::unique_ptr<DeclaredCommand> ParseCommandLine(int argc, char** argv);

// In the order of the help.
std::vector<CommandInfo> AllCommands();

// Each in the file of its name.
CommandInfo RunCommand();
CommandInfo ValidateCommand();
CommandInfo ConvertCommand();
CommandInfo BenchCommand();
CommandInfo DiffCommand();
CommandInfo EvalCommand();
CommandInfo InspectCommand();
CommandInfo OpsCommand();
CommandInfo PassesCommand();
CommandInfo DevicesCommand();
CommandInfo GenerateCommand();

}  // namespace tensorctl::cli

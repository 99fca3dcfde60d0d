#include "cli/command.h"

#include <cmath>

#include "lib/base/error.h"
#include "lib/base/text.h"

namespace tensorctl::cli {

void Flags::Argument(const char* name, std::string& target, const char* help) {
  Text(name, "", target, help);
  all_.back().kind = Flag::kArgument;
}

void Flags::Arguments(const char* name, std::vector<std::string>& target, const char* help) {
  Repeated(name, "", target, help);
  all_.back().kind = Flag::kArguments;
}

void Flags::Switch(const char* name, bool& target, const char* help) {
  all_.push_back({Flag::kSwitch, name, "", help, [&target](const std::string& /*text*/) { target = true; }});
}

void Flags::Text(const char* name, const char* value, std::string& target, const char* help) {
  const auto store = [name, &target](const std::string& text) {
    if (text.empty()) Fail(ErrorKind::kUsage, "{} needs a value", name);
    target = text;
  };
  all_.push_back({Flag::kSingle, name, value, help, store});
}

void Flags::Repeated(const char* name, const char* value, std::vector<std::string>& target, const char* help) {
  all_.push_back({Flag::kRepeated, name, value, help, [&target](const std::string& text) { target.push_back(text); }});
}

void Flags::Integer(const char* name, int64_t& target, int64_t least, int64_t most, const char* help) {
  const auto store = [=, &target](const std::string& text) {
    const std::optional<int64_t> value = ParseInteger(text);
    if (!value || *value < least || *value > most) {
      Fail(ErrorKind::kUsage, "{} takes a whole number from {} to {}, not {}", name, least, most, text);
    }
    target = *value;
  };
  all_.push_back({Flag::kSingle, name, "N", help, store});
}

void Flags::Number(const char* name, double& target, const char* help) {
  const auto store = [name, &target](const std::string& text) {
    char* end = nullptr;
    target = std::strtod(text.c_str(), &end);
    if (text.empty() || *end != '\0' || !std::isfinite(target) || target < 0) {
      Fail(ErrorKind::kUsage, "{} takes a number that is not negative, not {}", name, text);
    }
  };
  all_.push_back({Flag::kSingle, name, "X", help, store});
}

std::vector<CommandInfo> AllCommands() {
#ifdef TENSORCTL_ONLY_RUN
  return {RunCommand()};
#else
  return {RunCommand(),  ValidateCommand(), InspectCommand(), ConvertCommand(), BenchCommand(),   EvalCommand(),
          DiffCommand(), OpsCommand(),      PassesCommand(),  DevicesCommand(), GenerateCommand()};
#endif
}

}  // namespace tensorctl::cli

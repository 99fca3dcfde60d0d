#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cmath>

#include "cli/command.h"
#include "cli/console.h"
#include "lib/analysis/names.h"
#include "lib/base/text.h"

namespace tensorctl::cli {
namespace {

CLI::Option* AddValue(CLI::App& app, const char* name, const char* value, const char* help,
                      const std::function<void(const std::string&)>& store) {
  const auto store_all = [store](const CLI::results_t& texts) {
    for (const std::string& text : texts) store(text);
    return true;
  };
  return app.add_option(name, store_all, help)->type_name(value);
}

[[noreturn]] void FailUnknownCommand(std::span<const CommandInfo> commands, std::string_view word) {
  std::vector<std::string_view> names;
  for (const CommandInfo& info : commands) names.emplace_back(info.name);
  std::vector<std::string> nearest = NearestNames(word, names);
  if (nearest.empty()) nearest.assign(names.begin(), names.end());
  Fail(ErrorKind::kUsage, "there is no command {}; try {}", word, JoinNames(nearest));
}

}  // namespace

void Flags::Argument(const char* name, std::string& target, const char* help) {
  Text(name, "", target, help);
  app_.get_option(name)->required();
}

void Flags::Arguments(const char* name, std::vector<std::string>& target, const char* help) {
  Repeated(name, "", target, help);
  app_.get_option(name)->required()->expected(1, -1)->allow_extra_args();
}

void Flags::Switch(const char* name, bool& target, const char* help) {
  app_.add_flag_callback(
      name, [&target] { target = true; }, help);
}

void Flags::Text(const char* name, const char* value, std::string& target, const char* help) {
  AddValue(app_, name, value, help, [name, &target](const std::string& text) {
    if (text.empty()) Fail(ErrorKind::kUsage, "{} needs a value", name);
    target = text;
  });
}

void Flags::Repeated(const char* name, const char* value, std::vector<std::string>& target, const char* help) {
  AddValue(app_, name, value, help, [&target](const std::string& text) {
    target.push_back(text);
  })->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void Flags::Integer(const char* name, int64_t& target, int64_t least, int64_t most, const char* help) {
  AddValue(app_, name, "N", help, [=, &target](const std::string& text) {
    const std::optional<int64_t> value = ParseInteger(text);
    if (!value || *value < least || *value > most) {
      Fail(ErrorKind::kUsage, "{} takes a whole number from {} to {}, not {}", name, least, most, text);
    }
    target = *value;
  });
}

void Flags::Number(const char* name, double& target, const char* help) {
  AddValue(app_, name, "X", help, [name, &target](const std::string& text) {
    char* end = nullptr;
    target = std::strtod(text.c_str(), &end);
    if (text.empty() || *end != '\0' || !std::isfinite(target) || target < 0) {
      Fail(ErrorKind::kUsage, "{} takes a number that is not negative, not {}", name, text);
    }
  });
}

std::unique_ptr<Command> ParseCommandLine(std::span<const CommandInfo> commands, int argc, char** argv) {
  CLI::App app("Runs, checks, converts and benchmarks TensorFlow graphs without TensorFlow.", "tensorctl");
  app.set_version_flag("--version", "tensorctl " TENSORCTL_VERSION);
  app.require_subcommand(1);
  app.footer("Examples:\n  tensorctl run model.pb --feed x=input.npy\n  tensorctl run --help");

  const std::string_view word = argc > 1 ? argv[1] : "";
  std::unique_ptr<Command> chosen;
  for (const CommandInfo& info : commands) {
    CLI::App& subcommand = *app.add_subcommand(info.name, info.summary);
    if (word != info.name) continue;
    subcommand.footer(std::string("Examples:\n") + info.examples);
    chosen = info.make();
    Flags flags(subcommand);
    chosen->Declare(flags);
  }
  if (chosen == nullptr && !word.empty() && !word.starts_with('-')) FailUnknownCommand(commands, word);

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    PrintResult(std::string(Trimmed(app.help())) + '\n');
    return nullptr;
  } catch (const CLI::CallForVersion&) {
    PrintResult(app.version() + '\n');
    return nullptr;
  } catch (const CLI::ParseError& error) {
    Fail(ErrorKind::kUsage, "{}\n  see tensorctl {}--help", error.what(), chosen ? std::string(word) + ' ' : "");
  }
  if (chosen == nullptr) Fail(ErrorKind::kUsage, "the command comes first; see tensorctl --help");
  return chosen;
}

}  // namespace tensorctl::cli

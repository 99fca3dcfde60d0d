// The only file that sees the argument parser, which is slow to compile.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "cli/command.h"
#include "cli/console.h"
#include "cli/help.h"
#include "lib/analysis/names.h"
#include "lib/base/input_file.h"
#include "lib/base/text.h"

namespace tensorctl::cli {
namespace {

void AddFlag(CLI::App& app, const Flag& flag) {
  if (flag.kind == Flag::kSwitch) {
    app.add_flag_callback(flag.names, [&flag] { flag.store(""); });
    return;
  }
  CLI::Option& option = *app.add_option(flag.names, [&flag](const CLI::results_t& texts) {
    for (const std::string& text : texts) flag.store(text);
    return true;
  });
  option.type_name(flag.value)->required(flag.is_argument());
  if (flag.kind == Flag::kArguments || flag.kind == Flag::kRepeated) option.take_all();
  if (flag.kind == Flag::kArguments) option.expected(1, -1)->allow_extra_args();
}

[[noreturn]] void FailWithCommands(std::string_view message) {
  const std::string list = CommandList();
  const std::vector<std::string_view> lines = SplitText(list, '\n');
  throw Error(ErrorKind::kUsage, message, {lines.begin(), lines.end()});
}

CommandInfo FindCommand(std::string_view word) {
  if (word.empty() || word.starts_with('-')) FailWithCommands("a command comes first");
  std::vector<std::string_view> names;
  for (const CommandInfo& info : AllCommands()) {
    if (word == info.name) return info;
    names.emplace_back(info.name);
  }
  if (PathExists(std::string(word))) Fail(ErrorKind::kUsage, "a command comes first, as in tensorctl inspect {}", word);
  const std::vector<std::string> nearest = NearestNames(word, names);
  if (nearest.empty()) FailWithCommands(fmt::format("there is no command {}", word));
  Fail(ErrorKind::kUsage, "there is no command {}; try {}", word, JoinNames(nearest));
}

[[noreturn]] void FailOnExtra(const CommandInfo& info, std::span<const Flag> flags, std::string_view extra) {
  const std::vector see = {UsageHint(info, flags)};
  if (!extra.starts_with('-')) {
    const bool takes_feeds =
        std::ranges::any_of(flags, [](const Flag& flag) { return flag.names == std::string_view("--feed"); });
    throw Error(ErrorKind::kUsage,
                fmt::format("{} was not expected{}", extra,
                            takes_feeds ? "; each input needs its own --feed, and each output its own --fetch" : ""),
                see);
  }
  std::vector<std::string_view> names;
  for (const Flag& flag : flags) names.push_back(SplitText(flag.names, ',').back());
  extra = extra.substr(0, extra.find('='));
  const std::vector<std::string> nearest = NearestNames(extra, names);
  throw Error(ErrorKind::kUsage,
              fmt::format("{} has no flag {}{}", info.name, extra,
                          nearest.empty() ? "" : fmt::format("; did you mean {}?", JoinNames(nearest))),
              see);
}

}  // namespace

std::unique_ptr<DeclaredCommand> ParseCommandLine(int argc, char** argv) {
  const std::string_view word = argc > 1 ? argv[1] : "";
  if (word == "-h" || word == "--help" || word == "help" || word == "--version") {
    const bool names_command = word == "help" && argc > 2;
    PrintResult(word == "--version" ? VersionText() + '\n'
                : names_command     ? CommandHelp(FindCommand(argv[2]))
                                    : ProgramHelp());
    return nullptr;
  }
  const CommandInfo info = FindCommand(word);
  auto declared = std::make_unique<DeclaredCommand>(info);
  CLI::App app;
  for (const Flag& flag : declared->flags.all()) AddFlag(app, flag);
  try {
    app.parse(argc - 1, argv + 1);
  } catch (const CLI::CallForHelp&) {
    PrintResult(CommandHelp(info));
    return nullptr;
  } catch (const CLI::ExtrasError&) {
    FailOnExtra(info, declared->flags.all(), app.remaining().at(0));
  } catch (const CLI::ParseError& error) {
    throw Error(ErrorKind::kUsage, error.what(), {UsageHint(info, declared->flags.all())});
  }
  return declared;
}

}  // namespace tensorctl::cli

#include "cli/completion.h"

#include <algorithm>
#include <cctype>

#include "cli/command.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

namespace tensorctl::cli {
namespace {

// "cpu cuda" for a value that is shown as cpu|cuda[:N]; empty for one that is no fixed word.
std::string Choices(const Flag& flag) {
  std::string choices;
  for (std::string_view word : SplitText(flag.value, '|')) {
    if (std::islower(word[0]) != 0) choices.append(choices.empty() ? "" : " ").append(word.substr(0, word.find('[')));
  }
  return choices;
}

std::string Escaped(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char c : text) escaped.append(special.find(c) != std::string_view::npos ? "\\" : "") += c;
  return escaped;
}

// zsh and fish agree on double quotes, apart from the backquote, which no help has.
std::string Quoted(std::string_view text) { return '"' + Escaped(text, "\"\\$") + '"'; }

void ForEachOption(const CommandInfo& command, const std::function<void(std::string_view, const Flag&)>& visit) {
  const DeclaredCommand declared(command);
  for (const Flag& flag : declared.flags.all()) {
    if (flag.is_argument()) continue;
    for (std::string_view name : SplitText(flag.names, ',')) visit(name, flag);
  }
  visit("--help", {.kind = Flag::kSwitch, .help = "Print the flags and some examples"});
}

}  // namespace

std::string BashCompletion() {
  std::string commands;
  std::string cases;
  for (const CommandInfo& command : AllCommands()) {
    commands += fmt::format("{} ", command.name);
    std::string names;
    ForEachOption(command, [&](std::string_view name, const Flag& flag) {
      names += fmt::format(" {}", name);
      if (const std::string choices = Choices(flag); !choices.empty()) {
        cases += fmt::format("    '{} {} '*) words='{}' ;;\n", command.name, name, choices);
      }
    });
    cases += fmt::format("    '{} '*' -'*) words='{}' ;;\n", command.name, names.substr(1));
  }
  return fmt::format(R"(_tensorctl() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} words=
  case "${{COMP_WORDS[1]}} ${{COMP_WORDS[COMP_CWORD - 1]}} $word" in
{}  esac
  ((COMP_CWORD > 1)) || words='{}--help --version'
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _tensorctl tensorctl
)",
                     cases, commands);
}

std::string ZshCompletion() {
  std::string commands;
  std::string cases;
  for (const CommandInfo& command : AllCommands()) {
    commands += fmt::format("    {}\n", Quoted(fmt::format("{}:{}", command.name, command.summary)));
    cases += fmt::format("  {}) _arguments \\\n", command.name);
    ForEachOption(command, [&](std::string_view name, const Flag& flag) {
      std::string spec =
          fmt::format("{}{}[{}]", flag.kind == Flag::kRepeated ? "*" : "", name, Escaped(flag.help, "[]:"));
      const std::string choices = Choices(flag);
      if (flag.kind != Flag::kSwitch) {
        spec +=
            fmt::format(":{}:{}", Escaped(flag.value, ":"), choices.empty() ? "_tensorctl_path" : '(' + choices + ')');
      }
      cases += fmt::format("    {} \\\n", Quoted(spec));
    });
    cases += "    '*:file:_files' ;;\n";
  }
  return fmt::format(R"(#compdef tensorctl
_tensorctl_path() {{
  compset -P '*='
  _files
}}
if ((CURRENT == 2)); then
  local commands=(
{}  )
  _describe command commands
  return
fi
shift words
((CURRENT--))
case $words[1] in
{}esac
)",
                     commands, cases);
}

std::string FishCompletion() {
  std::string script;
  for (const CommandInfo& command : AllCommands()) {
    script += fmt::format("complete -c tensorctl -n __fish_use_subcommand -f -a {} -d {}\n", command.name,
                          Quoted(command.summary));
    ForEachOption(command, [&](std::string_view name, const Flag& flag) {
      const bool is_long = name.starts_with("--");
      const std::string choices = Choices(flag);
      const std::string value = flag.kind == Flag::kSwitch ? "" : choices.empty() ? " -r" : " -x -a " + Quoted(choices);
      script += fmt::format("complete -c tensorctl -n '__fish_seen_subcommand_from {}' {} {}{} -d {}\n", command.name,
                            is_long ? "-l" : "-s", name.substr(is_long ? 2 : 1), value, Quoted(flag.help));
    });
  }
  return script;
}

}  // namespace tensorctl::cli

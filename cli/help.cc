#include "cli/help.h"

#include "lib/base/error.h"
#include "lib/base/text.h"

namespace tensorctl::cli {
namespace {

constexpr std::string_view kSummary = "run, check, convert and benchmark TensorFlow models without TensorFlow";

constexpr std::pair<std::string_view, std::string_view> kExitStatuses[] = {
    {"0", "Done"},
    {"1", "A check said no, or some items of --each failed"},
    {"2", "Malformed command line"},
    {"3", "Bad input: a model, tensor or name"},
    {"4", "Valid, but not supported here: an op, dtype, format or device"},
    {"5", "Resources ran out or failed"},
    {"128+n", "Stopped by signal n"},
};

constexpr size_t kListIndent = 13;

// A term, and beside it a text that is wrapped between words.
std::string Entry(std::string_view term, std::string_view text, size_t indent) {
  constexpr size_t kWidth = 110;
  std::string lines = fmt::format("  {:{}}", term, indent - 3);
  size_t column = lines.size() < indent ? lines.size() : kWidth;
  for (std::string_view word : SplitText(text, ' ')) {
    if (column + 1 + word.size() > kWidth) {
      column = indent - 1;
      lines.append("\n").append(column, ' ');
    }
    lines.append(" ").append(word);
    column += 1 + word.size();
  }
  return lines + '\n';
}

std::string Term(const Flag& flag) {
  const bool repeats = flag.kind == Flag::kArguments || flag.kind == Flag::kRepeated;
  return fmt::format("{}{}{}{}", flag.names, *flag.value != '\0' ? " " : "", flag.value, repeats ? "..." : "");
}

std::string Usage(const CommandInfo& command, std::span<const Flag> flags) {
  std::string text = fmt::format("tensorctl {}", command.name);
  for (const Flag& flag : flags) {
    if (flag.is_argument()) text += ' ' + Term(flag);
  }
  return flags.back().is_argument() ? text : text + " [FLAGS]";
}

// Unescaped, some characters are set as typographic ones, and could not be pasted into a shell.
std::string Roff(std::string_view text) {
  std::string escaped = "\\&";
  for (const char c : text) {
    if (c == '\'') {
      escaped += "\\(aq";
    } else if (c == '\\') {
      escaped += "\\e";
    } else {
      escaped.append(c == '-' ? "\\" : "") += c;
    }
  }
  return escaped;
}

std::string RoffEntry(std::string_view term, std::string_view text) {
  return fmt::format(".TP\n\\fB{}\\fR\n{}\n", Roff(term), Roff(text));
}

}  // namespace

std::string VersionText() { return "tensorctl " TENSORCTL_VERSION; }

std::string CommandList() {
  std::string text = "Usage: tensorctl COMMAND ...\n\n";
  for (const CommandInfo& command : AllCommands()) text += Entry(command.name, command.summary, kListIndent);
  text += Entry("--help", "Print this, or after a command its flags and some examples", kListIndent);
  text += Entry("--version", "Print the version", kListIndent);
  text.pop_back();
  return text;
}

std::string UsageHint(const CommandInfo& command, std::span<const Flag> flags) {
  return fmt::format("usage: {}; see tensorctl {} --help", Usage(command, flags), command.name);
}

std::string ProgramHelp() {
  std::string text = fmt::format("tensorctl: {}\n\n{}\n\nExit status:\n", kSummary, CommandList());
  for (const auto& [status, meaning] : kExitStatuses) text += Entry(status, meaning, kListIndent);
  return text +
         "\nExamples:\n  tensorctl inspect model.pb\n  tensorctl run model.pb --feed x=input.npy\n"
         "  tensorctl run --help\n";
}

std::string CommandHelp(const CommandInfo& command) {
  constexpr size_t kIndent = 28;
  const DeclaredCommand declared(command);
  std::string text = fmt::format("{}\n\nUsage: {}\n\n", command.summary, Usage(command, declared.flags.all()));
  for (const Flag& flag : declared.flags.all()) text += Entry(Term(flag), flag.help, kIndent);
  return text + fmt::format("\nExamples:\n{}\n", command.examples);
}

std::string ManPage() {
  std::string synopsis;
  std::string sections;
  for (const CommandInfo& command : AllCommands()) {
    const DeclaredCommand declared(command);
    synopsis += Roff(Usage(command, declared.flags.all())) + '\n';
    sections += fmt::format(".SS {}\n{}.\n", command.name, Roff(command.summary));
    for (const Flag& flag : declared.flags.all()) sections += RoffEntry(Term(flag), flag.help);
    sections += ".PP\nExamples:\n.EX\n";
    for (std::string_view line : SplitText(command.examples, '\n')) sections += Roff(line) + '\n';
    sections += ".EE\n";
  }
  std::string statuses;
  for (const auto& [status, meaning] : kExitStatuses) statuses += RoffEntry(status, meaning);
  return fmt::format(R"(.TH TENSORCTL 1 "" "{}"
.nh
.ad l
.SH NAME
tensorctl \- {}
.SH SYNOPSIS
.nf
{}.fi
.SH DESCRIPTION
A MODEL is a GraphDef, a SavedModel, a MetaGraph with its checkpoint, a Keras file or a TensorFlow.js model, told apart by content.
Results go to standard output and messages to standard error.
A flag that is shown with ... may be repeated, and takes one value each time.
.SH COMMANDS
{}.SH "EXIT STATUS"
{}.SH "SEE ALSO"
The manual, in \fIshare/doc/tensorctl\fR where tensorctl is installed.
)",
                     VersionText(), kSummary, synopsis, sections, statuses);
}

}  // namespace tensorctl::cli

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "lib/inspect/drawing.h"

namespace tensorctl {
namespace {

struct Closer {
  void operator()(FILE* file) const { std::fclose(file); }
};

// Files, unlike pipes, need nobody to drain them while the program runs.
std::unique_ptr<FILE, Closer> NamelessFile(std::string_view content) {
  std::unique_ptr<FILE, Closer> file(std::tmpfile());
  if (!file || std::fwrite(content.data(), 1, content.size(), file.get()) != content.size() ||
      std::fseek(file.get(), 0, SEEK_SET) != 0) {
    Fail(ErrorKind::kResource, "cannot write a temporary file: {}", std::strerror(errno));
  }
  return file;
}

}  // namespace

std::string DotToSvg(const std::string& dot) {
  const auto input = NamelessFile(dot);
  const auto output = NamelessFile("");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(input.get()), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(output.get()), STDOUT_FILENO);
  char program[] = "dot";
  char format[] = "-Tsvg";
  char* arguments[] = {program, format, nullptr};
  pid_t child = 0;
  const int error = posix_spawnp(&child, program, &actions, nullptr, arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    FailUnsupported("SVG needs Graphviz's dot, which did not start ({}); install graphviz, or write a .dot file",
                    std::strerror(error));
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) Fail(ErrorKind::kResource, "Graphviz's dot failed; try a smaller --depth, or write a .dot file");
  std::rewind(output.get());
  std::string svg;
  char buffer[1 << 14];
  while (const size_t count = std::fread(buffer, 1, sizeof buffer, output.get())) svg.append(buffer, count);
  return svg;
}

}  // namespace tensorctl

// Where the items of a job come from.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "lib/sources/rows.h"

namespace tensorctl {

// An --each argument.
struct SourceArgument {
  std::string input;   // Empty if the items' own names say which inputs they are for.
  std::string source;  // A folder, an archive, a glob, @list, a file of rows, or "-".
};

// Lists the files once. It must outlive the items.
class Sources {
 public:
  Sources(std::vector<SourceArgument> arguments, SourceOptions options);
  Sources(const Sources&) = delete;

  // From the first item on. Files pair up by stem and rows by position.
  std::unique_ptr<ItemSource> Open() const;
  bool can_be_opened_again() const;  // No pipe is among them.

  bool has_rows() const { return has_rows_; }
  const std::vector<SourceArgument>& arguments() const { return arguments_; }
  const std::set<FileIdentity>& files() const { return files_; }

 private:
  std::vector<SourceArgument> arguments_;
  SourceOptions options_;
  std::set<FileIdentity> files_;
  std::vector<std::shared_ptr<const FileList>> lists_;
  bool has_rows_ = false;
};

}  // namespace tensorctl

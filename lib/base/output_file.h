// Files and folders that appear whole or not at all: they are written under a temporary name beside
// their destination and renamed. Without Commit(), nothing is left behind.
#pragma once

#include <cerrno>
#include <deque>
#include <string>
#include <string_view>

namespace tensorctl {

// A path that is removed with this object, or by RemoveTemporaryPaths().
class TemporaryPath {
 public:
  explicit TemporaryPath(std::string path);
  TemporaryPath(const TemporaryPath&) = delete;
  ~TemporaryPath();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// For a process that is about to end: any thread that writes a file afterwards stops there. Safe in a signal handler.
void RemoveTemporaryPaths();

class OutputFile {
 public:
  // "-" is standard output. It, a pipe and a device are written in place.
  explicit OutputFile(std::string path);
  // For a job that may be killed and resumed: it writes over what it left under that temporary name.
  OutputFile(std::string path, std::string temporary);
  OutputFile(const OutputFile&) = delete;
  ~OutputFile();

  void Write(std::string_view bytes);
  void Sync();   // Waits until the bytes are on the disk.
  void Close();  // Optional: gives the descriptor back ahead of Commit().
  void Commit();

 private:
  std::string path_;
  std::deque<TemporaryPath> temporary_;  // Empty when writing in place.
  int descriptor_ = -1;
};

void WriteFile(const std::string& path, std::string_view bytes);

// Where a symbolic link leads, whether a file is there yet or not. Renaming onto the link would replace it.
std::string FollowLink(const std::string& path);

// Gives an open file the permissions of the one that it is to replace, if there is one.
void CopyMode(const std::string& from, int descriptor);

// A path that cannot be is bad input. A full disk or a read-only folder is a lack of resources.
[[noreturn]] void FailToWrite(const std::string& path, int error = errno);

class OutputFolder {
 public:
  explicit OutputFolder(std::string path);
  OutputFolder(const OutputFolder&) = delete;
  ~OutputFolder();

  // Where to write the file of that relative name. Makes the folders that lead to it.
  std::string Add(std::string_view name);
  // Replaces whatever is at the destination.
  void Commit();

 private:
  std::string path_;
  std::deque<TemporaryPath> entries_;  // The folder itself, then its contents.
};

std::string FolderForTemporaryFiles();  // $TMPDIR, or /tmp.

// Makes the folder and those that lead to it, unless they are there.
void MakeFolders(const std::string& path);

}  // namespace tensorctl

#include "tests/fuzz/targets.h"

#include <cstdlib>
#include <filesystem>
#include <stdexcept>

#include "lib/base/error.h"
#include "lib/base/input_file.h"
#include "lib/base/output_file.h"

namespace tensorctl {

std::vector<FuzzTarget> AllFuzzTargets() {
  std::vector<FuzzTarget> targets(ReaderTargets().begin(), ReaderTargets().end());
  targets.insert(targets.end(), LoweringTargets().begin(), LoweringTargets().end());
  targets.push_back(GraphTarget());
  return targets;
}

Inputs CorpusOf(const FuzzTarget& target) {
  Inputs inputs = target.seeds();
  const std::string folder = fmt::format("testdata/fuzz/{}", target.name);
  for (const std::string& name : ListFolder(folder)) inputs.push_back(FileContent(fmt::format("{}/{}", folder, name)));
  return inputs;
}

bool Accepts(FunctionRef<void()> action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kInternal) throw;
    return false;
  } catch (const std::bad_alloc&) {
    return false;
  } catch (const std::length_error&) {
    return false;
  }
}

const std::string& ScratchFolder() {
  struct Folder {
    std::string path = std::filesystem::temp_directory_path() / "tensorctl-fuzz-XXXXXX";

    Folder() {
      if (mkdtemp(path.data()) == nullptr) throw std::runtime_error("cannot make " + path);
    }
    ~Folder() { std::filesystem::remove_all(path); }
  };
  static const Folder folder;
  return folder.path;
}

std::string PutScratch(std::string_view name, std::string_view content) {
  std::string path = fmt::format("{}/{}", ScratchFolder(), name);
  WriteFile(path, content);
  return path;
}

std::string FileContent(const std::string& path) { return std::string(MapFile(path).view); }

}  // namespace tensorctl

#include "tests/fuzz/targets.h"

#include <cstdlib>
#include <filesystem>
#include <stdexcept>

#include "lib/base/error.h"
#include "lib/base/input_file.h"

namespace tensorctl {

std::vector<FuzzTarget> AllFuzzTargets() {
  std::vector<FuzzTarget> targets(ReaderTargets().begin(), ReaderTargets().end());
  targets.push_back(GraphTarget());
  return targets;
}

std::vector<std::string> CorpusOf(const FuzzTarget& target) {
  std::vector<std::string> inputs = target.seeds();
  const std::string folder = fmt::format("testdata/fuzz/{}", target.name);
  for (const std::string& name : ListFolder(folder))
    inputs.emplace_back(MapFile(fmt::format("{}/{}", folder, name)).view);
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

}  // namespace tensorctl

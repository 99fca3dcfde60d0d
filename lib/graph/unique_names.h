#pragma once

#include <string>
#include <unordered_map>

namespace tensorctl {

// Hands out names, each once, in constant time however many want the same.
class UniqueNames {
 public:
  bool IsTaken(const std::string& name) const { return numbers_.contains(name); }
  // False if it is taken.
  bool Take(const std::string& name) { return numbers_.emplace(name, 0).second; }
  // The name itself, or else "name_1", "name_2" and so on.
  std::string TakeLike(const std::string& name) {
    std::string numbered = name;
    while (!Take(numbered)) numbered = name + '_' + std::to_string(++numbers_[name]);
    return numbered;
  }

 private:
  std::unordered_map<std::string, int> numbers_;  // The last that was tried after each name.
};

}  // namespace tensorctl

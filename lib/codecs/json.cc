#include "lib/codecs/json.h"

#include <set>

namespace tensorctl {
namespace {

// nlohmann's own builder, with the checks that it lacks.
class StrictBuilder : public nlohmann::detail::json_sax_dom_parser<Json> {
 public:
  using json_sax_dom_parser::json_sax_dom_parser;

  bool start_object(size_t size) {
    Enter();
    return json_sax_dom_parser::start_object(size);
  }
  bool start_array(size_t size) {
    Enter();
    return json_sax_dom_parser::start_array(size);
  }
  bool end_object() {
    keys_.pop_back();
    return json_sax_dom_parser::end_object();
  }
  bool end_array() {
    keys_.pop_back();
    return json_sax_dom_parser::end_array();
  }
  bool key(std::string& name) {
    Require(keys_.back().insert(name).second, "its JSON has the key \"{}\" twice in one object", name);
    return json_sax_dom_parser::key(name);
  }

 private:
  void Enter() {
    constexpr size_t kDeepest = 512;  // Copying and printing a document recurse.
    Require(keys_.size() < kDeepest, "its JSON is nested more than {} deep", kDeepest);
    keys_.emplace_back();
  }

  std::vector<std::set<std::string>> keys_;  // Of each list or object that is open.
};

}  // namespace

Json ParseJson(std::string_view text) {
  Json document;
  StrictBuilder builder(document);
  try {
    Json::sax_parse(text.data(), text.data() + text.size(), &builder);
  } catch (const Json::exception& error) {
    constexpr size_t kLongest = 200;
    const std::string_view message = error.what();  // "[json.exception.parse_error.101] parse error at line..."
    // Python writes these bare.
    const bool is_non_finite =
        message.find("N'") != std::string_view::npos || message.find("I'") != std::string_view::npos;
    Fail("it is not valid JSON: {}{}", message.substr(message.find("] ") + 2, kLongest),
         is_non_finite ? R"(; non-finite numbers need quotes: "NaN", "Infinity", "-Infinity")" : "");
  }
  return document;
}

}  // namespace tensorctl

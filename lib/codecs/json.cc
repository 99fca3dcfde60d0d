#include "lib/codecs/json.h"

namespace tensorctl {
namespace {

// Builds a document, with the checks that nlohmann's own builder lacks. The parser calls these by name.
class StrictBuilder {
 public:
  // With `keeps_spelling`, a float is its text, as a binary value.
  explicit StrictBuilder(Json& document, bool keeps_spelling = false)
      : member_(&document), keeps_spelling_(keeps_spelling) {}

  bool null() { return Add(nullptr); }
  bool boolean(bool value) { return Add(value); }
  bool number_integer(int64_t value) { return Add(value); }
  bool number_unsigned(uint64_t value) { return Add(value); }
  bool number_float(double value, const std::string& text) {
    return keeps_spelling_ ? Add(Json::binary({text.begin(), text.end()})) : Add(value);
  }
  bool string(const std::string& value) { return Add(value); }
  bool binary(const Json::binary_t& value) { return Add(value); }
  bool start_object(size_t /*size*/) { return Open(Json::object()); }
  bool start_array(size_t /*size*/) { return Open(Json::array()); }
  bool end_object() { return Close(); }
  bool end_array() { return Close(); }

  bool key(const std::string& name) {
    const auto [member, is_new] = open_.back()->get_ref<Json::object_t&>().try_emplace(name);
    Require(is_new, "its JSON has the key \"{}\" twice in one object", name);
    member_ = &member->second;
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) {
    constexpr size_t kLongest = 200;
    const std::string_view message = error.what();  // "[json.exception.parse_error.101] parse error at line..."
    // Python writes these bare.
    const bool is_non_finite =
        message.find("N'") != std::string_view::npos || message.find("I'") != std::string_view::npos;
    Fail("it is not valid JSON: {}{}", JsonErrorText(error).substr(0, kLongest),
         is_non_finite ? R"(; non-finite numbers need quotes: "NaN", "Infinity", "-Infinity")" : "");
  }

 private:
  Json& NextPlace() {
    if (open_.empty() || open_.back()->is_object()) return *member_;
    return open_.back()->get_ref<Json::array_t&>().emplace_back();
  }

  bool Add(Json value) {
    NextPlace() = std::move(value);
    return true;
  }

  bool Open(Json empty) {
    constexpr size_t kDeepest = 512;  // Copying and printing a document recurse.
    Require(open_.size() < kDeepest, "its JSON is nested more than {} deep", kDeepest);
    open_.push_back(&(NextPlace() = std::move(empty)));
    return true;
  }

  bool Close() {
    open_.pop_back();
    return true;
  }

  std::vector<Json*> open_;  // The lists and objects that have not ended, the outermost first.
  Json* member_;             // Where the next value goes, unless it is in a list.
  bool keeps_spelling_;
};

}  // namespace

const Json& MemberOf(const Json& object, std::string_view key) {
  static const Json kMissing;
  const auto found = object.find(key);
  return found != object.end() ? *found : kMissing;
}

Json ParseJson(std::string_view text) {
  Json document;
  StrictBuilder builder(document);
  Json::sax_parse(text.data(), text.data() + text.size(), &builder);
  return document;
}

std::string SpellingOfNumber(std::string_view text, std::string_view key) {
  Json document;
  StrictBuilder builder(document, true);
  Json::sax_parse(text.data(), text.data() + text.size(), &builder);
  const Json& value = MemberOf(document, key);
  return value.is_binary() ? std::string(value.get_binary().begin(), value.get_binary().end()) : "";
}

}  // namespace tensorctl

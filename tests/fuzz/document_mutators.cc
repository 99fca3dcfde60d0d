#include "tests/fuzz/document_mutators.h"

#include <numeric>

#include "lib/codecs/json.h"
#include "lib/codecs/wire.h"
#include "tests/fuzz/chance.h"
#include "tests/fuzz/targets.h"

namespace tensorctl {
namespace {

class JsonMutator : Chance {
 public:
  JsonMutator(Json& document, uint32_t seed) : Chance(seed), document_(document) {}

  void Mutate() {
    for (int64_t left = 1 + Below(3); left > 0; --left) {
      Json& value = AnyValue();
      value = OneIn(8) ? OfAnotherKind(value) : OneIn(4) ? Json(AnyValueLike(value)) : Changed(value);
    }
  }

 private:
  // By a walk from the root, so that a long list does not take all the changes.
  Json& AnyValue() {
    Json* value = &document_;
    while (value->is_structured() && !value->empty() && !OneIn(12)) {
      Json* next = &*std::next(value->begin(), Below(std::ssize(*value)));
      if (next->is_primitive() && OneIn(2)) next = &*std::next(value->begin(), Below(std::ssize(*value)));
      value = next;
    }
    return *value;
  }

  const Json& AnyValueLike(const Json& value) {
    for (int left = 20; left > 0; --left) {
      if (const Json& other = AnyValue(); other.type() == value.type() && other != value) return other;
    }
    return value;
  }

  Json OfAnotherKind(const Json& value) {
    const Json others[] = {nullptr,       OneIn(2),       AnyInt(),  AnyFloat(), ChangedText(""), Json::array({value}),
                           Json::array(), Json::object(), AnyValue()};
    return Pick(others);
  }

  Json Changed(Json value) {
    if (value.is_boolean()) return !value.get<bool>();
    if (value.is_number()) return value.is_number_float() ? Json(AnyFloat()) : Json(AnyInt());
    if (value.is_string()) return OneIn(2) ? AnyValueLike(value) : Json(ChangedText(value.get<std::string>()));
    if (value.empty()) return OfAnotherKind(value);
    const auto member = std::next(value.begin(), Below(std::ssize(value)));
    if (OneIn(2)) {
      value.erase(member);
    } else if (value.is_array()) {
      value.insert(value.begin() + Below(std::ssize(value) + 1), Json(*member));
    } else if (const Json& other = AnyValueLike(value); !other.empty()) {
      const auto option = std::next(other.begin(), Below(std::ssize(other)));
      value[option.key()] = *option;
    }
    return value;
  }

  Json& document_;
};

class ProtobufMutator : Chance {
 public:
  using Chance::Chance;

  std::string Changed(std::string_view message) {
    const std::vector<WireField> fields = FieldsOf(message);
    if (fields.empty()) return ChangedText(std::string(message));
    Remember(fields);
    const WireField* chosen = &Pick(fields);
    // Most of what matters lies in the large fields.
    if (const WireField& other = Pick(fields); other.encoded.size() > chosen->encoded.size()) chosen = &other;
    const size_t start = chosen->encoded.data() - message.data();
    return std::string(message).replace(start, chosen->encoded.size(), Changed(*chosen));
  }

 private:
  static std::vector<WireField> FieldsOf(std::string_view message) {
    std::vector<WireField> fields;
    const bool is_message = Accepts([&] {
      for (const WireField& field : WireFields(message)) fields.push_back(field);
    });
    return is_message ? fields : std::vector<WireField>();
  }

  // Neighbours lend their parts, which is how a node gets another's op, input or attribute.
  void Remember(const std::vector<WireField>& fields) {
    for (int left = 8; left > 0; --left) {
      for (const WireField& part : FieldsOf(Pick(fields).payload)) spare_.push_back(part);
    }
  }

  std::string Changed(const WireField& field) {
    const std::string whole(field.encoded);
    if (OneIn(16)) return OneIn(2) ? "" : whole + whole;
    if (!spare_.empty() && OneIn(4)) {
      const WireField& other = Pick(spare_);
      if (other.number == field.number) return std::string(other.encoded);
      if (OneIn(4)) return whole + std::string(other.encoded);
    }
    WireWriter changed;
    if (field.type == WireField::kDelimited) return changed.Put(field.number, Changed(field.payload)).Take();
    if (field.type == WireField::kVarint) return changed.Put(field.number, AnyInt()).Take();
    return changed.PutFixed32(field.number, std::bit_cast<uint32_t>(static_cast<float>(AnyFloat()))).Take();
  }

  std::vector<WireField> spare_;
};

}  // namespace

std::string MutateJson(std::string_view input, uint32_t seed) {
  std::string changed(input);
  Accepts([&] {
    Json document = ParseJson(input);
    JsonMutator(document, seed).Mutate();
    changed = document.dump(-1, ' ', false, Json::error_handler_t::ignore);
  });
  return changed;
}

std::string MutateProtobuf(std::string_view input, uint32_t seed) { return ProtobufMutator(seed).Changed(input); }

std::string MutateTar(std::string_view input, uint32_t seed) {
  constexpr size_t kRecord = 512;
  constexpr size_t kSize = 124;
  constexpr size_t kChecksum = 148;
  constexpr size_t kKind = 156;
  constexpr size_t kMagic = 257;
  struct TextField {
    size_t start;
    size_t size;
  };
  constexpr TextField kPaths[] = {{0, 100}, {0, 100}, {157, 100}, {345, 155}};  // A name, a link's target, a prefix.
  constexpr const char* kParts[] = {"/", "../", "/..", "./", "//", "\\", "a/", "._", "\n", ".hidden/", "C:"};
  Chance chance(seed);
  std::string tar(input);
  std::vector<size_t> headers;
  for (size_t at = 0; at + kRecord <= tar.size(); at += kRecord) {
    if (tar.compare(at + kMagic, 5, "ustar") == 0) headers.push_back(at);
  }
  if (headers.empty()) return tar;
  const size_t at = chance.Pick(headers);
  if (chance.OneIn(6)) {
    tar[at + kKind] = "01234567LKxgS"[chance.Below(13)];
  } else if (chance.OneIn(12)) {
    tar.replace(at + kSize, 11, fmt::format("{:011o}", static_cast<uint64_t>(chance.AnyInt()) % (1ULL << 33)));
  } else {
    const auto [start, size] = chance.Pick(kPaths);
    std::string path = tar.substr(chance.OneIn(4) ? chance.Pick(headers) : at + start, size);
    std::erase(path, '\0');
    if (chance.OneIn(2)) path.insert(chance.OneIn(2) ? 0 : chance.Below(std::ssize(path) + 1), chance.Pick(kParts));
    if (chance.OneIn(3)) path = chance.ChangedText(path);
    path.resize(size);
    tar.replace(at + start, size, path);
  }
  tar.replace(at + kChecksum, 8, 8, ' ');
  const std::string_view header = std::string_view(tar).substr(at, kRecord);
  const int sum = std::accumulate(header.begin(), header.end(), 0, [](int all, unsigned char b) { return all + b; });
  return tar.replace(at + kChecksum, 7, fmt::format("{:06o}", sum) + '\0');
}

}  // namespace tensorctl

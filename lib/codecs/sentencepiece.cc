// The library has only a C++ interface, and linking it would load it in every run. So its members are looked up by
// their names in the Itanium ABI, where a member is a function whose first argument is the object. A name spells the
// arguments' types, so one that has changed is refused as missing. The header gives the objects' sizes.
#include "lib/codecs/sentencepiece.h"

#include <sentencepiece_processor.h>

#include <cstddef>

#include "lib/base/error.h"
#include "lib/base/place.h"
#include "lib/base/shared_library.h"
#include "lib/codecs/little_endian.h"
#include "lib/codecs/wire.h"

namespace tensorctl {
namespace {

template <class Signature>
Signature* SentencePieceFunction(const std::string& name) {
  return reinterpret_cast<Signature*>(LibraryFunction("SentencePiece", "libsentencepiece.so.0", name.c_str()));
}

// A class of the library, by its mangled name.
struct LibraryClass {
  std::string_view name;
  size_t size;

  template <class Signature>
  Signature* Member(std::string_view member) const {
    return SentencePieceFunction<Signature>(fmt::format("_ZN13sentencepiece{}{}", name, member));
  }
  template <class Signature>
  Signature* ConstMember(std::string_view member) const {
    return SentencePieceFunction<Signature>(fmt::format("_ZNK13sentencepiece{}{}", name, member));
  }
};

constexpr LibraryClass kStatusClass{"4util6Status", sizeof(sentencepiece::util::Status)};
constexpr LibraryClass kProcessorClass{"22SentencePieceProcessor", sizeof(sentencepiece::SentencePieceProcessor)};
constexpr LibraryClass kTextClass{"26ImmutableSentencePieceText", sizeof(sentencepiece::ImmutableSentencePieceText)};
constexpr LibraryClass kTextsClass{"31ImmutableNBestSentencePieceText",
                                   sizeof(sentencepiece::ImmutableNBestSentencePieceText)};

// Mangled, as a first argument.
#define TENSORCTL_STRING_VIEW "St17basic_string_viewIcSt11char_traitsIcEE"

// Has the layout of the library's Status, and is returned in the same way since it has a destructor.
struct LibraryStatus {
  void* error;

  ~LibraryStatus() {
    if (error != nullptr) kStatusClass.Member<void(void*)>("D1Ev")(this);
  }
  void Check() const {
    if (error != nullptr) Fail("{}", kStatusClass.ConstMember<const char*(const void*)>("13error_messageEv")(this));
  }
};
static_assert(sizeof(LibraryStatus) == kStatusClass.size);

template <const LibraryClass& kClass>
std::shared_ptr<void> NewLibraryObject() {
  static const auto kConstruct = kClass.Member<void(void*)>("C1Ev");
  static const auto kDestroy = kClass.Member<void(void*)>("D1Ev");
  // With room to spare, since releases add members without changing the file's name.
  const auto memory = std::make_shared<std::vector<std::max_align_t>>(2 * kClass.size / sizeof(std::max_align_t) + 1);
  kConstruct(memory->data());
  return {memory->data(), [memory](void* object) { kDestroy(object); }};
}

// What `fill` puts into the message that an object of that class wraps, in the wire format.
template <const LibraryClass& kClass>
std::string FilledMessage(FunctionRef<void(void*)> fill) {
  static const auto kMessage = kClass.Member<void*(void*)>("13mutable_protoEv");
  static const auto kSerialize = kClass.ConstMember<std::string(const void*)>("17SerializeAsStringB5cxx11Ev");
  const std::shared_ptr<void> wrapper = NewLibraryObject<kClass>();
  fill(kMessage(wrapper.get()));
  return kSerialize(wrapper.get());
}

SentencePieceModel::Pieces PiecesInMessage(std::string_view text_proto) {
  constexpr int kPieces = 2;
  enum { kText = 1, kId = 2, kBegin = 4, kEnd = 5 };
  SentencePieceModel::Pieces pieces;
  for (const WireField& field : WireFields(text_proto)) {
    if (field.number != kPieces) continue;
    const std::string_view piece = field.View();
    pieces.push_back({std::string(FindView(piece, kText)), static_cast<int32_t>(FindInt(piece, kId)),
                      FindInt(piece, kBegin), FindInt(piece, kEnd)});
  }
  return pieces;
}

// The library follows the rules' offsets unchecked. They are the size of a trie in darts-clone's layout, the trie, and
// the replacements that its values point into.
void CheckNormalizationRules(std::string_view rules) {
  if (rules.empty()) return;
  constexpr uint32_t kValue = 1U << 31;
  const size_t trie_size = FieldAt<uint32_t>(rules, 0);
  rules.remove_prefix(sizeof(uint32_t));
  const size_t count = trie_size / sizeof(uint32_t);
  const auto unit_at = [&](size_t index) { return FieldAt<uint32_t>(rules, index * sizeof(uint32_t)); };
  bool is_sound = count > 0 && trie_size < rules.size() && (unit_at(0) & kValue) == 0;
  for (size_t i = 0; is_sound && i < count; ++i) {
    const uint32_t unit = unit_at(i);
    if ((unit & kValue) != 0) continue;
    const size_t children = i ^ (unit >> 10 << ((unit & 1 << 9) != 0 ? 8 : 0));
    const bool has_value = (unit & 1 << 8) != 0;
    is_sound = (children | 0xff) < count && (!has_value || (unit_at(children) & ~kValue) < rules.size() - trie_size);
  }
  Require(is_sound, "its normalization rules are damaged");
}

void CheckNormalizers(std::string_view model_proto) {
  enum { kNormalizer = 3, kDenormalizer = 5 };
  constexpr int kRules = 2;
  for (const WireField& field : WireFields(model_proto)) {
    if (field.number == kNormalizer || field.number == kDenormalizer)
      CheckNormalizationRules(FindView(field.View(), kRules));
  }
}

}  // namespace

SentencePieceModel::SentencePieceModel(std::string_view model_proto) : processor_(NewLibraryObject<kProcessorClass>()) {
  const auto load = kProcessorClass.Member<LibraryStatus(void*, std::string_view)>(
      "23LoadFromSerializedProtoE" TENSORCTL_STRING_VIEW);
  At("the SentencePiece model is invalid", [&] {
    CheckNormalizers(model_proto);
    load(processor_.get(), model_proto).Check();
  });
  constexpr int kTrainerSpec = 2;
  enum { kBosPiece = 46, kEosPiece = 47 };
  const std::string_view trainer = FindView(model_proto, kTrainerSpec);
  bos_ = FindView(trainer, kBosPiece).empty() ? "<s>" : FindView(trainer, kBosPiece);
  eos_ = FindView(trainer, kEosPiece).empty() ? "</s>" : FindView(trainer, kEosPiece);
}

SentencePieceModel::Pieces SentencePieceModel::Encode(std::string_view text) const {
  static const auto kEncode = kProcessorClass.ConstMember<LibraryStatus(const void*, std::string_view, void*)>(
      "6EncodeE" TENSORCTL_STRING_VIEW "PNS_17SentencePieceTextE");
  return PiecesInMessage(
      FilledMessage<kTextClass>([&](void* message) { kEncode(processor_.get(), text, message).Check(); }));
}

std::vector<SentencePieceModel::Pieces> SentencePieceModel::EncodeBest(std::string_view text, int count) const {
  static const auto kEncode = kProcessorClass.ConstMember<LibraryStatus(const void*, std::string_view, int, void*)>(
      "11NBestEncodeE" TENSORCTL_STRING_VIEW "iPNS_22NBestSentencePieceTextE");
  const std::string texts =
      FilledMessage<kTextsClass>([&](void* message) { kEncode(processor_.get(), text, count, message).Check(); });
  std::vector<Pieces> best;
  for (const WireField& field : WireFields(texts)) best.push_back(PiecesInMessage(field.View()));
  return best;
}

std::string SentencePieceModel::Decode(const std::vector<std::string>& pieces) const {
  static const auto kDecode =
      kProcessorClass.ConstMember<LibraryStatus(const void*, const std::vector<std::string>&, std::string*)>(
          "6DecodeERKSt6vectorINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESaIS7_EEPS7_");
  std::string text;
  kDecode(processor_.get(), pieces, &text).Check();
  return text;
}

int32_t SentencePieceModel::size() const {
  static const auto kSize = kProcessorClass.ConstMember<int(const void*)>("12GetPieceSizeEv");
  return kSize(processor_.get());
}

int32_t SentencePieceModel::IdOf(std::string_view piece) const {
  static const auto kIdOf =
      kProcessorClass.ConstMember<int(const void*, std::string_view)>("9PieceToIdE" TENSORCTL_STRING_VIEW);
  return kIdOf(processor_.get(), piece);
}

const std::string& SentencePieceModel::PieceOf(int32_t id) const {
  static const auto kPieceOf = kProcessorClass.ConstMember<const std::string&(const void*, int)>("9IdToPieceB5cxx11Ei");
  Require(id >= 0 && id < size(), "the id {} is outside the vocabulary of {} pieces", id, size());
  return kPieceOf(processor_.get(), id);
}

SentencePieceModel::Piece SentencePieceModel::Mark(const std::string& text, std::string_view place) const {
  static const auto kIsUnknown = kProcessorClass.ConstMember<bool(const void*, int)>("9IsUnknownEi");
  const int32_t id = IdOf(text);
  Require(!kIsUnknown(processor_.get(), id), "the model has no piece {} to mark the {} of a sentence", text, place);
  return {text, id};
}

}  // namespace tensorctl

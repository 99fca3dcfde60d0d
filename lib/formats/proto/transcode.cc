#include "lib/formats/proto/transcode.h"

#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/type_resolver_util.h>

#if GOOGLE_PROTOBUF_VERSION >= 4022000
#include <absl/log/globals.h>
#endif

#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>
#include <set>
#include <utility>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/codecs/json.h"
#include "lib/formats/proto/bulk_text.h"

namespace tensorctl {
namespace {

namespace pb = google::protobuf;

constexpr unsigned char kDescriptors[] = {
#include "schemas.inc"
};
constexpr const char* kTypeHost = "type.googleapis.com";
constexpr int kDeepestMessage = 100;  // The binary parser's own limit.

// Version 22 moved to Abseil's logging and strings.
#if GOOGLE_PROTOBUF_VERSION >= 4022000
void SilenceProtobuf() { absl::SetMinLogLevel(absl::LogSeverityAtLeast::kInfinity); }
using ErrorCollector = pb::io::ErrorCollector;
#else
void SilenceProtobuf() { pb::SetLogHandler(nullptr); }
struct ErrorCollector : pb::io::ErrorCollector {
  virtual void RecordError(int line, int column, std::string_view message) = 0;
  void AddError(int line, int column, const std::string& message) override { RecordError(line, column, message); }
};
#endif

// Made on first use, so that reading a binary file pays nothing for it.
class Schemas {
 public:
  static Schemas& Get() {
    static auto* schemas = new Schemas;
    return *schemas;
  }

  const pb::Descriptor* Find(std::string_view type) const {
    return pool_.FindMessageTypeByName(fmt::format("tensorflow.{}", type));
  }
  std::unique_ptr<pb::Message> New(std::string_view type) {
    return std::unique_ptr<pb::Message>(factory_.GetPrototype(Find(type))->New());
  }
  static std::string Url(std::string_view type) { return fmt::format("{}/tensorflow.{}", kTypeHost, type); }
  pb::util::TypeResolver* resolver() const { return resolver_.get(); }

 private:
  Schemas() : resolver_(pb::util::NewTypeResolverForDescriptorPool(kTypeHost, &pool_)) {
    SilenceProtobuf();  // Failures are reported as errors of our own.
    pb::FileDescriptorSet files;
    files.ParseFromArray(kDescriptors, sizeof(kDescriptors));
    for (const pb::FileDescriptorProto& file : files.file()) pool_.BuildFile(file);
  }

  pb::DescriptorPool pool_;
  pb::DynamicMessageFactory factory_;
  std::unique_ptr<pb::util::TypeResolver> resolver_;
};

// Protobuf's messages can quote a whole tensor.
std::string Shortened(std::string_view message) {
  constexpr size_t kLongest = 200;
  const std::string_view line = message.substr(0, std::min(message.find('\n'), kLongest));
  return std::string(line) + (line.size() == kLongest ? "..." : "");
}

struct FirstError : ErrorCollector {
  std::string text;

  void RecordError(int line, int column, std::string_view message) override {
    if (text.empty()) text = fmt::format("line {}, column {}: {}", line + 1, column + 1, Shortened(message));
  }
};

// Lets text hold an Any of a type that we do not have. Its fields are then skipped as unknown.
struct LenientFinder : pb::TextFormat::Finder {
  const pb::Descriptor* FindAnyType(const pb::Message& message, const std::string& prefix,
                                    const std::string& name) const override {
    const pb::Descriptor* known = Finder::FindAnyType(message, prefix, name);
    return known != nullptr ? known : Schemas::Get().Find("CheckpointState");
  }
};

// Protobuf's streams report failure with a flag, so an exception from `write` waits until they are done.
class CallbackStream : public pb::io::CopyingOutputStream {
 public:
  explicit CallbackStream(FunctionRef<void(std::string_view)> write) : write_(write) {}

  bool Write(const void* buffer, int size) override {
    try {
      write_({static_cast<const char*>(buffer), static_cast<size_t>(size)});
    } catch (...) {
      failure_ = std::current_exception();
    }
    return failure_ == nullptr;
  }

  void Fill(FunctionRef<void(pb::io::ZeroCopyOutputStream*)> print) {
    {
      pb::io::CopyingOutputStreamAdaptor stream(this, 1 << 18);
      print(&stream);
    }
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  FunctionRef<void(std::string_view)> write_;
  std::exception_ptr failure_;
};

bool IsUnusualNan(float value) { return std::isnan(value) && std::bit_cast<uint32_t>(value) != 0x7fc00000; }
bool IsUnusualNan(double value) { return std::isnan(value) && std::bit_cast<uint64_t>(value) != 0x7ff8ULL << 48; }

void FindLosses(const pb::Message& message, std::set<std::string>& losses) {
  const pb::Reflection& reflection = *message.GetReflection();
  const pb::UnknownFieldSet& unknown = reflection.GetUnknownFields(message);
  for (int i = 0; i < unknown.field_count(); ++i) {
    losses.insert(fmt::format("unknown field {} of {}", unknown.field(i).number(), message.GetDescriptor()->name()));
  }
  std::vector<const pb::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    const bool is_list = field->is_repeated();
    for (int i = 0, count = is_list ? reflection.FieldSize(message, field) : 1; i < count; ++i) {
      bool loses_bits = false;
      if (field->type() == pb::FieldDescriptor::TYPE_MESSAGE) {
        FindLosses(is_list ? reflection.GetRepeatedMessage(message, field, i) : reflection.GetMessage(message, field),
                   losses);
      } else if (field->type() == pb::FieldDescriptor::TYPE_FLOAT) {
        loses_bits = IsUnusualNan(is_list ? reflection.GetRepeatedFloat(message, field, i)
                                          : reflection.GetFloat(message, field));
      } else if (field->type() == pb::FieldDescriptor::TYPE_DOUBLE && is_list) {
        loses_bits = IsUnusualNan(reflection.GetRepeatedDouble(message, field, i));
      }
      if (loses_bits) losses.insert(fmt::format("the sign and payload of a NaN in {}", field->name()));
    }
  }
}

void RequireWithinLimit(size_t size) {
  Require(size <= INT_MAX, "{} is past protobuf's limit of 2 GB", ByteSizeText(size));
}

std::unique_ptr<pb::Message> ParseWire(std::string_view type, std::string_view wire, std::vector<std::string>& losses) {
  RequireWithinLimit(wire.size());
  std::unique_ptr<pb::Message> message = Schemas::Get().New(type);
  Require(message->ParseFromArray(wire.data(), static_cast<int>(wire.size())),
          "it cannot be written as text or JSON: it is damaged, or has a name that is not UTF-8");
  std::set<std::string> found;
  FindLosses(*message, found);
  losses.assign(found.begin(), found.end());
  message->DiscardUnknownFields();
  return message;
}

// With maps in order of key.
std::string Serialize(const pb::Message& message) {
  const size_t size = message.ByteSizeLong();
  RequireWithinLimit(size);
  std::string wire(size, '\0');
  pb::io::ArrayOutputStream array(wire.data(), static_cast<int>(size));
  {
    pb::io::CodedOutputStream stream(&array);
    stream.SetSerializationDeterministic(true);
    message.SerializeWithCachedSizes(&stream);
  }
  return wire;
}

void PutBackTensorContents(pb::Message& message, BulkText& bulk) {
  const pb::Reflection& reflection = *message.GetReflection();
  std::vector<const pb::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    if (field->name() == "tensor_content") {
      auto content = bulk.contents.extract(reflection.GetString(message, field));
      if (content) reflection.SetString(&message, field, std::move(content.mapped()));
    }
    if (field->type() != pb::FieldDescriptor::TYPE_MESSAGE) continue;
    if (!field->is_repeated()) PutBackTensorContents(*reflection.MutableMessage(&message, field), bulk);
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i) {
      PutBackTensorContents(*reflection.MutableRepeatedMessage(&message, field, i), bulk);
    }
  }
}

// Protobuf's parser would drop it and shift the other values, and it is what JavaScript writes for a NaN.
void RefuseNullInList(std::string_view json) {
  if (json.find("null") == std::string_view::npos) return;
  char previous = 0;  // The last character that is not in a string or a space.
  for (size_t i = 0; i < json.size(); ++i) {
    if (json[i] == '"') {
      for (++i; i < json.size() && json[i] != '"'; ++i) i += json[i] == '\\' ? 1 : 0;
      previous = '"';
    } else if (json.substr(i).starts_with("null") && (previous == '[' || previous == ',')) {
      Fail("line {}: a list has a null, where a value is needed", std::count(json.begin(), json.begin() + i, '\n') + 1);
    } else if (json[i] > ' ') {
      previous = json[i];
    }
  }
}

// Protobuf prints a negative zero as -0, which its own parser reads as the integer 0. Each number ends a line.
void KeepNegativeZeros(std::string& lines) {
  std::string mended;
  size_t copied = 0;
  for (size_t at = lines.find(" -0"); at != std::string::npos; at = lines.find(" -0", at + 1)) {
    const std::string_view after = std::string_view(lines).substr(at + 3);
    if (!after.starts_with('\n') && !after.starts_with(",\n")) continue;
    mended.append(lines, copied, at + 3 - copied).append(".0");
    copied = at + 3;
  }
  lines.replace(0, copied, mended);
}

}  // namespace

std::string TextToWire(std::string_view type, std::string_view text, UnknownFields unknown,
                       std::vector<int>* node_lines) {
  RequireWithinLimit(text.size());
  const std::unique_ptr<pb::Message> message = Schemas::Get().New(type);
  FirstError error;
  const LenientFinder finder;
  pb::TextFormat::ParseInfoTree places;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetFinder(&finder);
  parser.SetRecursionLimit(kDeepestMessage);
  parser.AllowUnknownField(unknown == UnknownFields::kSkip);
  if (node_lines != nullptr) parser.WriteLocationsTo(&places);
  // Elsewhere a tensor may be inside an Any, where its marker could not be found again.
  BulkText bulk = type == "GraphDef" ? TakeOutTensorContents(text) : BulkText();
  if (!bulk.contents.empty()) text = bulk.text;
  pb::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  if (!parser.Parse(&stream, message.get())) Fail("{}", error.text);
  if (!bulk.contents.empty()) PutBackTensorContents(*message, bulk);

  if (node_lines != nullptr) {
    const pb::FieldDescriptor* nodes = message->GetDescriptor()->FindFieldByName("node");
    for (int i = 0; i < message->GetReflection()->FieldSize(*message, nodes); ++i) {
      node_lines->push_back(places.GetLocation(nodes, i).line + 1);
    }
  }
  return Serialize(*message);
}

std::string JsonToWire(std::string_view type, std::string_view json, UnknownFields unknown) {
  RequireWithinLimit(json.size());
  RefuseNullInList(json);
  pb::util::JsonParseOptions options;
  options.ignore_unknown_fields = unknown == UnknownFields::kSkip;
  std::string wire;
  const auto status = pb::util::JsonToBinaryString(Schemas::Get().resolver(), Schemas::Url(type),
                                                   {json.data(), json.size()}, &wire, options);
  if (!status.ok()) {
    ParseJson(json);  // If the syntax is at fault, this says where.
    Fail("it is not a {} in JSON: {}", type, Shortened(std::string(status.message())));
  }
  // That has the fields in the JSON's order, and no list packed.
  const std::unique_ptr<pb::Message> message = Schemas::Get().New(type);
  Require(message->ParseFromString(std::exchange(wire, {})), "it is not a {} in JSON: it is nested too deep", type);
  return Serialize(*message);
}

std::vector<std::string> WireToText(std::string_view type, std::string_view wire,
                                    FunctionRef<void(std::string_view)> write) {
  std::vector<std::string> losses;
  const std::unique_ptr<pb::Message> message = ParseWire(type, wire, losses);
  CallbackStream(write).Fill([&](pb::io::ZeroCopyOutputStream* stream) { pb::TextFormat::Print(*message, stream); });
  return losses;
}

std::vector<std::string> WireToJson(std::string_view type, std::string_view wire,
                                    FunctionRef<void(std::string_view)> write) {
  std::vector<std::string> losses;
  const std::string ordered = Serialize(*ParseWire(type, wire, losses));
  std::string pending;
  const auto write_mended = [&](std::string_view piece) {
    constexpr size_t kHeldBack = 4;  // A piece may end inside " -0,\n".
    KeepNegativeZeros(pending.append(piece));
    const size_t ready = pending.size() - std::min(pending.size(), kHeldBack);
    write(std::string_view(pending).substr(0, ready));
    pending.erase(0, ready);
  };
  CallbackStream(write_mended).Fill([&](pb::io::ZeroCopyOutputStream* stream) {
    pb::io::ArrayInputStream input(ordered.data(), static_cast<int>(ordered.size()));
    pb::util::JsonPrintOptions options;
    options.add_whitespace = true;
    const auto status =
        pb::util::BinaryToJsonStream(Schemas::Get().resolver(), Schemas::Url(type), &input, stream, options);
    if (!status.ok()) Fail("it cannot be written as JSON: {}", Shortened(std::string(status.message())));
  });
  write(pending);
  return losses;
}

}  // namespace tensorctl

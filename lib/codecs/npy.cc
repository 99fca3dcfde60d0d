// An .npy file is "\x93NUMPY", two version bytes, the header's length (2 bytes in version 1, else 4), a
// Python dict such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }, and the elements.
#include <algorithm>
#include <cstring>
#include <utility>

#include "lib/base/cast.h"
#include "lib/base/stored_tensor.h"
#include "lib/base/text.h"
#include "lib/codecs/numpy.h"

namespace tensorctl {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

struct TypeCode {
  std::string_view code;
  DType dtype;
};
constexpr TypeCode kTypeCodes[] = {
    {"f2", DType::kFloat16},     {"f4", DType::kFloat32}, {"f8", DType::kFloat64}, {"c8", DType::kComplex64},
    {"c16", DType::kComplex128}, {"i1", DType::kInt8},    {"i2", DType::kInt16},   {"i4", DType::kInt32},
    {"i8", DType::kInt64},       {"u1", DType::kUInt8},   {"u2", DType::kUInt16},  {"u4", DType::kUInt32},
    {"u8", DType::kUInt64},      {"b1", DType::kBool},
};

struct Header {
  DType dtype = DType::kString;
  int64_t element_size = 0;
  int64_t word_size = 1;  // The unit that has a byte order.
  bool is_big_endian = false;
  bool is_fortran = false;
  Shape shape;
};

// The dict's text from the value of `key` on.
std::string_view ValueOf(std::string_view dict, std::string_view key) {
  const size_t colon = dict.find(':', dict.find(key));
  const std::string_view value = colon == std::string_view::npos ? "" : Trimmed(dict.substr(colon + 1));
  Require(!value.empty(), "its NumPy header has no {}", key);
  return value;
}

void ParseElementType(std::string_view value, Header& header) {
  if (value.starts_with('[')) FailUnsupported("it is a structured array: save each field as an array of its own");
  std::string_view code = value.substr(1, value.find(value[0], 1) - 1);
  header.is_big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  Require(!code.starts_with('O'),
          "it is an object array, which NumPy stores as pickled Python; save it with a plain dtype, as in "
          "np.save(path, np.array(values, dtype=np.float32)), or dtype=bytes for strings");
  if (code.starts_with('S') || code.starts_with('U')) {
    const int64_t length = ParseInteger(code.substr(1)).value_or(-1);
    Require(length >= 0, "its NumPy dtype {} is malformed", code);
    header.word_size = code[0] == 'U' ? 4 : 1;
    header.element_size = MultiplyDims(length, header.word_size);
    return;
  }
  const auto* known = std::ranges::find(kTypeCodes, code, &TypeCode::code);
  if (known == std::end(kTypeCodes)) FailUnsupported("the NumPy dtype {} is not supported", code);
  header.dtype = known->dtype;
  header.element_size = SizeOf(header.dtype);
  header.word_size = header.element_size / (kComplexes.contains(header.dtype) ? 2 : 1);
}

Header ParseHeader(std::string_view dict) {
  Header header;
  ParseElementType(ValueOf(dict, "descr"), header);
  header.is_fortran = ValueOf(dict, "fortran_order").starts_with("True");
  const std::string_view tuple = ValueOf(dict, "shape");
  Require(tuple.starts_with('(') && tuple.find(')') != std::string_view::npos, "its NumPy header has no shape");
  for (std::string_view item : SplitText(tuple.substr(1, tuple.find(')') - 1), ',')) {
    item = Trimmed(item);
    if (item.ends_with('L')) item.remove_suffix(1);  // Python 2's long.
    if (item.empty()) continue;
    const int64_t dim = ParseInteger(item).value_or(-1);
    Require(dim >= 0, "its NumPy header has the dimension {}", item);
    header.shape.Append(dim);
  }
  return header;
}

std::string ToRowMajorLittleEndian(std::string_view elements, const Header& header) {
  std::string result(elements);
  if (header.is_fortran && !elements.empty()) {
    const std::vector<int64_t> strides = StridesOf(header.shape);
    std::vector<int64_t> index(strides.size());
    int64_t target = 0;
    for (size_t source = 0; source < elements.size(); source += header.element_size) {
      elements.copy(&result[target * header.element_size], header.element_size, source);
      for (size_t axis = 0; axis < index.size(); ++axis) {
        target += strides[axis];
        if (++index[axis] < header.shape[axis]) break;
        target -= strides[axis] * std::exchange(index[axis], 0);
      }
    }
  }
  if (header.is_big_endian) {
    for (auto word = result.begin(); word != result.end(); word += header.word_size) {
      std::reverse(word, word + header.word_size);
    }
  }
  return result;
}

std::string Utf32ToUtf8(std::string_view words) {
  std::string text;
  for (size_t at = 0; at < words.size(); at += 4) {
    uint32_t point = 0;
    std::memcpy(&point, &words[at], 4);
    Require(point <= 0x10ffff && (point < 0xd800 || point > 0xdfff), "U+{:X} is not a Unicode character", point);
    const int tail = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    text += static_cast<char>((tail == 0 ? 0 : 0xff80 >> tail) | point >> 6 * tail);
    for (int i = tail - 1; i >= 0; --i) text += static_cast<char>(0x80 | (point >> 6 * i & 0x3f));
  }
  return text;
}

Tensor DecodeStrings(std::string_view elements, const Header& header) {
  Tensor tensor(DType::kString, header.shape);
  for (std::string& text : tensor.mutable_values<std::string>()) {
    const std::string_view padded = elements.substr(0, header.element_size);
    text = header.word_size == 4 ? Utf32ToUtf8(padded) : std::string(padded);
    text.erase(text.find_last_not_of('\0') + 1);
    elements.remove_prefix(padded.size());
  }
  return tensor;
}

std::string EncodeHeader(std::string_view descr, const Shape& shape) {
  std::string dict = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': (", descr);
  for (int64_t dim : shape.dims()) dict += fmt::format("{},", dim);
  dict += "), }";
  constexpr size_t kPrefix = kMagic.size() + 4;
  dict.append(63 - (kPrefix + dict.size()) % 64, ' ') += '\n';
  return std::string(kMagic) + '\1' + '\0' + static_cast<char>(dict.size()) + static_cast<char>(dict.size() >> 8) +
         dict;
}

std::string EncodeStrings(const Tensor& tensor) {
  size_t width = 1;
  for (const std::string& text : tensor.values<std::string>()) {
    Require(!text.ends_with('\0'), "a string ends in a NUL byte, which NumPy would drop: write it as JSON instead");
    width = std::max(width, text.size());
  }
  std::string file = EncodeNpyHeader(DType::kString, tensor.shape(), width);
  for (const std::string& text : tensor.values<std::string>()) file.append(text).append(width - text.size(), '\0');
  return file;
}

}  // namespace

bool IsNpy(std::string_view bytes) { return bytes.starts_with(kMagic); }

Tensor DecodeNpy(const Bytes& file) {
  std::string_view rest = file.view;
  Require(IsNpy(rest), "it is not a NumPy array file");
  Require(rest.size() >= 12, "it is truncated inside its NumPy header");
  const int version = static_cast<uint8_t>(rest[kMagic.size()]);
  if (version < 1 || version > 3) FailUnsupported("version {} of the .npy format is not supported", version);
  const size_t length_size = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &rest[kMagic.size() + 2], length_size);
  rest.remove_prefix(kMagic.size() + 2 + length_size);
  Require(length <= rest.size(), "it is truncated inside its NumPy header");
  const Header header = ParseHeader(rest.substr(0, length));
  rest.remove_prefix(length);

  // Elements and rows that take no bytes would let a header ask for any amount of work.
  constexpr int64_t kMostWithoutBytes = 1 << 24;
  int64_t cells = 1;
  for (const int64_t dim : header.shape.dims()) cells = MultiplyDims(cells, std::max<int64_t>(dim, 1));
  Require(cells <= kMostWithoutBytes || (header.shape.size() > 0 && header.element_size > 0),
          "its shape {} is past the limit of 2^24 empty elements or rows", header.shape);
  const auto needed = static_cast<size_t>(MultiplyDims(header.shape.size(), header.element_size));
  Require(needed <= rest.size(), "it is truncated: {} {} takes {} bytes, but {} follow the header", header.dtype,
          header.shape, needed, rest.size());
  Bytes elements{rest.substr(0, needed), file.owner};
  if (header.is_fortran || header.is_big_endian) elements = Bytes::Of(ToRowMajorLittleEndian(elements.view, header));
  if (header.dtype == DType::kString) return DecodeStrings(elements.view, header);
  return StoredTensor(header.dtype, header.shape, elements.view, elements);
}

std::string EncodeNpyHeader(DType dtype, const Shape& shape, size_t width) {
  if (dtype == DType::kString) return EncodeHeader(fmt::format("|S{}", width), shape);
  const auto* known = std::ranges::find(kTypeCodes, StorageType(dtype), &TypeCode::dtype);
  if (known == std::end(kTypeCodes)) FailUnsupported("a {} tensor has no values that can be written", dtype);
  return EncodeHeader(fmt::format("{}{}", SizeOf(dtype) == 1 ? '|' : '<', known->code), shape);
}

std::string EncodeNpy(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return EncodeStrings(tensor);
  if (tensor.dtype() == DType::kBFloat16) return EncodeNpy(Cast(tensor.Aligned(), DType::kFloat32));
  return EncodeNpyHeader(tensor.dtype(), tensor.shape()).append(ElementBytes(tensor));
}

}  // namespace tensorctl

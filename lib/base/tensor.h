// A dense row-major array. Copies share their elements. Only its maker writes to a tensor, before
// anyone else sees it; from then on threads may share it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "lib/base/dtype.h"
#include "lib/base/half.h"
#include "lib/base/shape.h"

namespace tensorctl {

// What an element of a resource or variant tensor points at: a variable, a table, a list.
class Object {
 public:
  virtual ~Object() = default;
};
using Handle = std::shared_ptr<Object>;

// The C++ type of an element is the obvious one. A string is a std::string, a resource or variant is
// a Handle, and a quantized type is its plain integer.
template <class T>
inline constexpr DType kDTypeOf = DType::kUnknown;
// clang-format off
template <> inline constexpr DType kDTypeOf<float> = DType::kFloat32;
template <> inline constexpr DType kDTypeOf<double> = DType::kFloat64;
template <> inline constexpr DType kDTypeOf<Float16> = DType::kFloat16;
template <> inline constexpr DType kDTypeOf<BFloat16> = DType::kBFloat16;
template <> inline constexpr DType kDTypeOf<int8_t> = DType::kInt8;
template <> inline constexpr DType kDTypeOf<int16_t> = DType::kInt16;
template <> inline constexpr DType kDTypeOf<int32_t> = DType::kInt32;
template <> inline constexpr DType kDTypeOf<int64_t> = DType::kInt64;
template <> inline constexpr DType kDTypeOf<uint8_t> = DType::kUInt8;
template <> inline constexpr DType kDTypeOf<uint16_t> = DType::kUInt16;
template <> inline constexpr DType kDTypeOf<uint32_t> = DType::kUInt32;
template <> inline constexpr DType kDTypeOf<uint64_t> = DType::kUInt64;
template <> inline constexpr DType kDTypeOf<bool> = DType::kBool;
template <> inline constexpr DType kDTypeOf<std::string> = DType::kString;
// clang-format on
// std::complex is known by its members, since <complex> brings in all of the streams.
template <class T>
requires requires(T number) { number.imag(); }
inline constexpr DType kDTypeOf<T> = sizeof(T) == 2 * sizeof(float) ? DType::kComplex64 : DType::kComplex128;

// Where the elements are.
enum class Memory : uint8_t {
  kHost,
  kMappedFile,  // Host memory that is read-only, may be unaligned, and can be given back page by page.
  kDevice,
};

class Tensor {
 public:
  Tensor() = default;  // No tensor at all; only operator bool may be asked of it.

  // Numbers are left uninitialized; strings are empty and handles null. The shape must be known.
  Tensor(DType dtype, Shape shape);
  static Tensor Zeros(DType dtype, Shape shape);

  // Elements that lie elsewhere, kept alive by `owner`. With no owner the tensor is borrowed.
  static Tensor View(DType dtype, Shape shape, const void* data, std::shared_ptr<const void> owner,
                     Memory memory = Memory::kHost);

  template <class T>
  static Tensor Scalar(T value) {
    Tensor tensor(kDTypeOf<T>, Shape());
    *tensor.mutable_data<T>() = std::move(value);
    return tensor;
  }
  template <class T>
  static Tensor Vector(std::vector<T> values) {  // NOLINT(performance-unnecessary-value-param): strings are moved.
    Tensor tensor(kDTypeOf<T>, {static_cast<int64_t>(values.size())});
    T* out = tensor.mutable_data<T>();
    for (auto&& value : values) *out++ = std::move(value);
    return tensor;
  }
  // A scalar resource or variant.
  static Tensor OfHandle(DType dtype, Handle handle);

  explicit operator bool() const { return body_ != nullptr; }

  DType dtype() const { return body_->dtype; }
  const Shape& shape() const { return body_->shape; }
  int rank() const { return shape().rank(); }
  int64_t dim(int64_t axis) const { return shape().dim(axis); }
  int64_t size() const { return body_->size; }
  size_t element_size() const { return body_->element_size; }
  size_t byte_size() const { return size() * element_size(); }
  Memory memory() const { return body_->memory; }

  const std::byte* bytes() const { return body_->data; }
  std::byte* mutable_bytes() { return body_->data; }

  // T must have the elements' size, so that data movers can treat float as uint32_t.
  template <class T>
  const T* data() const {
    if (sizeof(T) != body_->element_size) FailElementType(sizeof(T));
    return reinterpret_cast<const T*>(body_->data);
  }
  template <class T>
  T* mutable_data() {
    return const_cast<T*>(data<T>());
  }
  template <class T>
  std::span<const T> values() const {
    return {data<T>(), static_cast<size_t>(size())};
  }
  template <class T>
  std::span<T> mutable_values() {
    return {mutable_data<T>(), static_cast<size_t>(size())};
  }
  // The only element. Any other count is bad input.
  template <class T>
  const T& scalar() const {
    if (size() != 1) FailNotScalar();
    return *data<T>();
  }

  // The elements of a tensor of any integer type, or its only one.
  std::vector<int64_t> ToInts() const;
  int64_t ToInt() const;

  // These share this tensor's elements.
  Tensor Reshaped(Shape shape) const;
  Tensor Part(int64_t first_element, Shape shape) const;
  Tensor Reinterpreted(DType dtype, Shape shape) const;  // Between plain types, keeping the byte size.

  Tensor Clone() const;
  // Itself, or a copy if its elements are misaligned for their type.
  Tensor Aligned() const;
  // Itself, or a copy if it is borrowed: safe to keep.
  Tensor Owned() const { return borrowed() ? Clone() : *this; }

  // Whether the elements last only as long as someone else says, such as until a run's next step.
  bool borrowed() const { return body_->borrowed; }
  // Whether nobody else can see the elements, so that writing to them is safe.
  bool unique() const { return body_->owns_elements && body_.use_count() == 1; }

 private:
  struct Body {
    Body(DType dtype, Shape shape);
    Body(const Body&) = delete;
    ~Body();

    DType dtype;
    Memory memory = Memory::kHost;
    bool owns_elements = false;
    bool borrowed = false;
    size_t element_size;
    Shape shape;
    int64_t size;
    std::byte* data = nullptr;
    std::shared_ptr<const void> owner;
    alignas(16) std::byte small[32];  // Saves scalars and shape vectors an allocation.
  };

  Tensor SharedAs(DType dtype, Shape shape, const std::byte* data) const;
  [[noreturn]] void FailElementType(size_t size) const;
  [[noreturn]] void FailNotScalar() const;

  std::shared_ptr<Body> body_;
};

// Copies `count` elements of any dtype between tensors of that dtype. The caller checks the ranges.
void CopyElements(const Tensor& from, int64_t from_index, Tensor& to, int64_t to_index, int64_t count);

// Sets `count` elements of `to`, from `to_index` on, to element `from_index` of `from`.
void FillElements(const Tensor& from, int64_t from_index, Tensor& to, int64_t to_index, int64_t count);

// Makes numbers zero, strings empty and handles null.
void ClearElements(Tensor& tensor);

// The same dtype, shape and bits.
bool Identical(const Tensor& a, const Tensor& b);

}  // namespace tensorctl

#include "lib/base/tensor.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "lib/base/dispatch.h"
#include "lib/base/memory_limit.h"
#include "lib/base/poison.h"

namespace tensorctl {
namespace {

// A cache line, and the widest vector. Smaller tensors are not worth malloc's slower aligned path.
constexpr size_t kAlignment = 64;
constexpr size_t kSmallestAligned = 8192;

std::byte* AllocateBytes(size_t bytes) {
  if (bytes < kSmallestAligned) return static_cast<std::byte*>(std::malloc(bytes));
  RequireMemory(bytes);
  void* memory = nullptr;
  return posix_memalign(&memory, kAlignment, bytes) == 0 ? static_cast<std::byte*>(memory) : nullptr;
}

// A loop can put a list in a list a million times over. Those that lie deep wait their turn, to spare the stack.
void DestroyHandles(std::span<Handle> handles) {
  constexpr int kDeepest = 64;
  thread_local int depth = 0;
  thread_local std::vector<Handle>* waiting = nullptr;
  std::vector<Handle> own;
  if (depth++ == 0) waiting = &own;
  if (depth > kDeepest) std::ranges::move(handles, std::back_inserter(*waiting));
  std::ranges::destroy(handles);
  while (!own.empty()) {
    const Handle last = std::move(own.back());
    own.pop_back();
  }
  if (--depth == 0) waiting = nullptr;
}

}  // namespace

Tensor::Body::Body(DType dtype, Shape known_shape)
    : dtype(dtype), element_size(SizeOf(dtype)), shape(std::move(known_shape)), size(shape.size()) {
  if (!shape.is_known()) Fail("a tensor cannot have the shape {}", ListText(shape.dims()));
  Require(shape.rank() <= kMaxRank, "rank {} is past the limit of {}", shape.rank(), kMaxRank);
  int64_t bytes = 0;
  Require(!__builtin_mul_overflow(size, element_size, &bytes), "shape {} has too many elements", shape);
}

Tensor::Body::~Body() {
  if (!owns_elements) return;
  if (dtype == DType::kString) std::destroy_n(reinterpret_cast<std::string*>(data), size);
  if (kHandles.contains(dtype)) DestroyHandles({reinterpret_cast<Handle*>(data), static_cast<size_t>(size)});
  if (data != small) std::free(data);
}

Tensor::Tensor(DType dtype, Shape shape) : body_(std::make_shared<Body>(dtype, std::move(shape))) {
  body_->data = byte_size() <= sizeof(body_->small) ? body_->small : AllocateBytes(byte_size());
  if (body_->data == nullptr) {
    Fail(ErrorKind::kResource, "out of memory: {} {} needs {} bytes", dtype, body_->shape, byte_size());
  }
  if (body_->data == body_->small) Poison(body_->small + byte_size(), sizeof(body_->small) - byte_size());
  if (dtype == DType::kString) std::uninitialized_default_construct_n(mutable_data<std::string>(), size());
  if (kHandles.contains(dtype)) std::uninitialized_default_construct_n(mutable_data<Handle>(), size());
  body_->owns_elements = true;
}

Tensor Tensor::Zeros(DType dtype, Shape shape) {
  Tensor tensor(dtype, std::move(shape));
  if (kPlainTypes.contains(dtype)) ClearElements(tensor);
  return tensor;
}

Tensor Tensor::View(DType dtype, Shape shape, const void* data, std::shared_ptr<const void> owner, Memory memory) {
  Tensor tensor;
  tensor.body_ = std::make_shared<Body>(dtype, std::move(shape));
  tensor.body_->data = static_cast<std::byte*>(const_cast<void*>(data));
  tensor.body_->memory = memory;
  tensor.body_->borrowed = owner == nullptr;
  tensor.body_->owner = std::move(owner);
  return tensor;
}

Tensor Tensor::OfHandle(DType dtype, Handle handle) {
  Tensor tensor(dtype, Shape());
  *tensor.mutable_data<Handle>() = std::move(handle);
  return tensor;
}

std::vector<int64_t> Tensor::ToInts() const {
  Require(kInts.contains(dtype()), "found {} where integers are needed", dtype());
  return Dispatch<kInts>(dtype(), [&]<class T>() { return std::vector<int64_t>(data<T>(), data<T>() + size()); });
}

int64_t Tensor::ToInt() const {
  Require(kInts.contains(dtype()), "found {} where an integer is needed", dtype());
  return Dispatch<kInts>(dtype(), [&]<class T>() { return static_cast<int64_t>(scalar<T>()); });
}

Tensor Tensor::SharedAs(DType dtype, Shape shape, const std::byte* data) const {
  return View(dtype, std::move(shape), data, body_->owns_elements ? body_ : body_->owner, memory());
}

Tensor Tensor::Reshaped(Shape new_shape) const {
  if (new_shape == shape()) return *this;
  Require(new_shape.size() == size(), "cannot reshape {} to {}", shape(), new_shape);
  return SharedAs(dtype(), std::move(new_shape), bytes());
}

Tensor Tensor::Part(int64_t first_element, Shape part_shape) const {
  Require(first_element >= 0 && part_shape.size() <= size() - first_element, "{} has no part {} at element {}", shape(),
          part_shape, first_element);
  return SharedAs(dtype(), std::move(part_shape), bytes() + first_element * element_size());
}

Tensor Tensor::Reinterpreted(DType new_dtype, Shape new_shape) const {
  Tensor result = SharedAs(new_dtype, std::move(new_shape), bytes());
  Require(kPlainTypes.contains(dtype()) && kPlainTypes.contains(new_dtype) && result.byte_size() == byte_size(),
          "cannot read {} {} as {} {}", dtype(), shape(), new_dtype, result.shape());
  return result;
}

Tensor Tensor::Clone() const {
  Tensor copy(dtype(), shape());
  CopyElements(*this, 0, copy, 0, size());
  return copy;
}

Tensor Tensor::Aligned() const {
  return reinterpret_cast<uintptr_t>(bytes()) % std::min<size_t>(element_size(), 8) == 0 ? *this : Clone();
}

void Tensor::FailElementType(size_t size) const {
  Fail(ErrorKind::kInternal, "{} was read as elements of {} bytes", dtype(), size);
}

void Tensor::FailNotScalar() const { Fail("found shape {} where a single value is needed", shape()); }

void CopyElements(const Tensor& from, int64_t from_index, Tensor& to, int64_t to_index, int64_t count) {
  if (count <= 0) return;
  if (from.dtype() == DType::kString) {
    std::copy_n(from.data<std::string>() + from_index, count, to.mutable_data<std::string>() + to_index);
  } else if (kHandles.contains(from.dtype())) {
    std::copy_n(from.data<Handle>() + from_index, count, to.mutable_data<Handle>() + to_index);
  } else {
    const size_t width = from.element_size();
    std::memmove(to.mutable_bytes() + to_index * width, from.bytes() + from_index * width, count * width);
  }
}

void FillElements(const Tensor& from, int64_t from_index, Tensor& to, int64_t to_index, int64_t count) {
  if (count <= 0) return;
  CopyElements(from, from_index, to, to_index, 1);
  // Doubling the filled part needs no loop per dtype. The cap keeps the source in the cache.
  constexpr int64_t kLargestStep = 4096;
  for (int64_t filled = 1; filled < count;) {
    const int64_t step = std::min({filled, count - filled, kLargestStep});
    CopyElements(to, to_index, to, to_index + filled, step);
    filled += step;
  }
}

void ClearElements(Tensor& tensor) {
  if (kPlainTypes.contains(tensor.dtype())) {
    if (tensor.size() > 0) std::memset(tensor.mutable_bytes(), 0, tensor.byte_size());
  } else {
    FillElements(Tensor(tensor.dtype(), Shape()), 0, tensor, 0, tensor.size());
  }
}

bool Identical(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  if (a.bytes() == b.bytes() || a.size() == 0) return true;
  if (a.dtype() == DType::kString) return std::ranges::equal(a.values<std::string>(), b.values<std::string>());
  if (kHandles.contains(a.dtype())) return std::ranges::equal(a.values<Handle>(), b.values<Handle>());
  return std::memcmp(a.bytes(), b.bytes(), a.byte_size()) == 0;
}

}  // namespace tensorctl

// TensorFlow 1's TensorArray: a resource whose elements are each written once. The `flow` scalar only orders the ops.
#include <mutex>
#include <numeric>

#include "lib/ops/core/environment.h"
#include "lib/ops/op.h"
#include "lib/ops/state/elements.h"

namespace tensorctl {
namespace {

class TensorArray : public Object {
 public:
  struct Options {
    DType dtype;
    Shape element_shape;
    bool grows;
    bool clears_after_read;
    bool has_identical_shapes;
  };

  TensorArray(Options options, int64_t size) : options_(std::move(options)), slots_(size) {}

  std::mutex& mutex() { return mutex_; }
  int64_t size() const { return std::ssize(slots_); }
  const Options& options() const { return options_; }

  void Close() { slots_.clear(); }

  void Write(int64_t index, const Tensor& value) {
    if (options_.grows && index >= size()) slots_.resize(index + 1);
    Slot& slot = At(index, value.dtype());
    Require(Compatible(value.shape(), options_.element_shape),
            "value has shape {}, but the TensorArray's elements have {}", value.shape(), options_.element_shape);
    Require(!slot.was_read, "cannot write element {}, which has been read", index);
    Require(!slot.value, "cannot write element {} twice", index);
    if (options_.has_identical_shapes) options_.element_shape = value.shape();
    slot.value = value.Owned();
  }

  // An element that was never written is zeros, if `expected` and the array between them say of what shape.
  Tensor Read(int64_t index, DType dtype, const Shape& expected = Shape::Unknown()) {
    Slot& slot = At(index, dtype);
    Require(!slot.was_read || !options_.clears_after_read, "cannot read element {} twice, as clear_after_read is set",
            index);
    if (!slot.value) {
      const Shape shape = MergeShapes(options_.element_shape, expected, "the element shapes");
      Require(shape.is_known(), "element {} was never written, and the element shape {} is not fully known", index,
              shape);
      slot.value = Tensor::Zeros(dtype, shape);
    }
    slot.was_read = true;
    return options_.clears_after_read ? std::move(slot.value) : slot.value;
  }

 private:
  struct Slot {
    Tensor value;
    bool was_read = false;
  };

  Slot& At(int64_t index, DType dtype) {
    Require(dtype == options_.dtype, "the TensorArray holds {}, not {}", options_.dtype, dtype);
    Require(index >= 0 && index < size(), "index {} is out of range for a TensorArray of {} elements", index, size());
    return slots_[index];
  }

  std::mutex mutex_;
  Options options_;
  std::vector<Slot> slots_;
};

Kernel ArrayKernel(std::function<void(RunContext&, TensorArray&)> use) {
  return [use = std::move(use)](RunContext& r) {
    auto& array = ObjectOf<TensorArray>(r.input(0), "a TensorArray");
    const std::lock_guard lock(array.mutex());
    use(r, array);
  };
}

Shape HeldShape(const NodeContext& c) { return c.input(0).contents().item.shape; }

std::vector<int64_t> FirstIndices(int64_t count) {
  std::vector<int64_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

std::vector<int64_t> IndexVector(const Tensor& indices) {
  Require(indices.rank() == 1, "indices has shape {}, but must be a vector", indices.shape());
  return indices.ToInts();
}

void InferCreate(InferContext& c) {
  c.RequireScalar(0);
  InferScalars(c);
  c.output(0).set_contents({{c.attrs().Type("dtype"), c.attrs().ShapeValue("element_shape")}});
}

Kernel CreateCpu(const PrepareContext& c) {
  const AttrMap& attrs = c.attrs();
  const bool* identical = attrs.FindAs<bool>("identical_element_shapes");
  const TensorArray::Options options{attrs.Type("dtype"), attrs.ShapeValue("element_shape"), attrs.Bool("dynamic_size"),
                                     attrs.Bool("clear_after_read"), identical != nullptr && *identical};
  return [options](RunContext& r) {
    const int64_t size = r.input(0).ToInt();
    Require(size >= 0, "size is {}, but cannot be negative", size);
    r.set_output(0, Tensor::OfHandle(DType::kResource, std::make_shared<TensorArray>(options, size)));
    if (r.num_outputs() > 1) ClearElements(r.output(1));
  };
}

void InferArrayRead(InferContext& c) {
  c.RequireScalar(1);
  c.set_shape(0, HeldShape(c));
}

Kernel ArrayReadCpu(const PrepareContext& c) {
  return ArrayKernel([dtype = c.output(0).dtype](RunContext& r, TensorArray& array) {
    r.set_output(0, array.Read(r.input(1).ToInt(), dtype));
  });
}

Kernel WriteCpu(const PrepareContext& /*c*/) {
  return ArrayKernel([](RunContext& r, TensorArray& array) {
    array.Write(r.input(1).ToInt(), r.input(2));
    ClearElements(r.output(0));
  });
}

// TensorArrayPack is a gather of all elements, and TensorArrayUnpack a scatter to the first ones.
void InferArrayGather(InferContext& c) {
  const int64_t count = c.num_inputs() > 2 ? c.ShapeOfRank(1, 1)[0] : kUnknownDim;
  c.set_shape(0, Shape{count} + MergeShapes(HeldShape(c), c.attrs().ShapeValue("element_shape"), "the element shapes"));
}

Kernel ArrayGatherCpu(const PrepareContext& c) {
  return ArrayKernel(
      [dtype = c.output(0).dtype, expected = c.attrs().ShapeValue("element_shape")](RunContext& r, TensorArray& array) {
        std::vector<Tensor> elements;
        for (int64_t index : r.num_inputs() > 2 ? IndexVector(r.input(1)) : FirstIndices(array.size()))
          elements.push_back(array.Read(index, dtype, expected));
        const Shape shape =
            SettleElementShape(MergeShapes(array.options().element_shape, expected, "the element shapes"), elements);
        StackElements(elements, r.Allocate(0, Shape{std::ssize(elements)} + shape));
      });
}

void WriteAll(TensorArray& array, const std::vector<int64_t>& indices, const std::vector<Tensor>& elements) {
  Require(indices.size() == elements.size(), "there are {} elements to write to {} places", elements.size(),
          indices.size());
  for (size_t i = 0; i < indices.size(); ++i) array.Write(indices[i], elements[i]);
}

// All elements, which an array that may grow does to fit.
void WriteWhole(TensorArray& array, const std::vector<Tensor>& elements) {
  WriteAll(array, FirstIndices(std::max(array.size(), array.options().grows ? std::ssize(elements) : 0)), elements);
}

Kernel ArrayScatterCpu(const PrepareContext& /*c*/) {
  return ArrayKernel([](RunContext& r, TensorArray& array) {
    if (r.num_inputs() > 3) {
      WriteAll(array, IndexVector(r.input(1)), UnstackElements(r.input(2)));
    } else {
      WriteWhole(array, UnstackElements(r.input(1)));
    }
    ClearElements(r.output(0));
  });
}

Kernel SplitCpu(const PrepareContext& /*c*/) {
  return ArrayKernel([](RunContext& r, TensorArray& array) {
    WriteWhole(array, SplitElements(r.input(1), r.input(2)));
    ClearElements(r.output(0));
  });
}

void InferArrayConcat(InferContext& c) {
  c.set_shape(0, Shape{kUnknownDim} + c.attrs().ShapeValue("element_shape_except0"));
  c.set_shape(1, {kUnknownDim});
}

Kernel ArrayConcatCpu(const PrepareContext& c) {
  return ArrayKernel([dtype = c.output(0).dtype, tail = c.attrs().ShapeValue("element_shape_except0")](
                         RunContext& r, TensorArray& array) {
    std::vector<Tensor> elements(array.size());
    for (int64_t i = 0; i < array.size(); ++i) elements[i] = array.Read(i, dtype);
    const Concatenation joined = ConcatElements(elements, dtype, tail, {});
    r.set_output(0, joined.values);
    r.set_output(1, joined.lengths);
  });
}

Kernel ArraySizeCpu(const PrepareContext& /*c*/) {
  return ArrayKernel([](RunContext& r, TensorArray& array) {
    *r.output(0).mutable_data<int32_t>() = static_cast<int32_t>(array.size());
  });
}

Kernel CloseCpu(const PrepareContext& /*c*/) {
  return ArrayKernel([](RunContext& /*r*/, TensorArray& array) { array.Close(); });
}

// TensorFlow's V2 handles are strings that name a resource. Here they are that resource.
constexpr OpDef kOps[] = {
    {"TensorArray", "size: int32", "handle: Ref(string)",
     "dtype: type; dynamic_size: bool = false; clear_after_read: bool = true; tensor_array_name: string = ''; "
     "element_shape: shape = unknown",
     InferCreate, CreateCpu, kAnyShape},
    {"TensorArrayV2", "size: int32", "handle: resource",
     "dtype: type; element_shape: shape = unknown; dynamic_size: bool = false; clear_after_read: bool = true; "
     "tensor_array_name: string = ''",
     InferCreate, CreateCpu, kAnyShape},
    {"TensorArrayV3", "size: int32", "handle: resource; flow: float32",
     "dtype: type; element_shape: shape = unknown; dynamic_size: bool = false; clear_after_read: bool = true; "
     "identical_element_shapes: bool = false; tensor_array_name: string = ''",
     InferCreate, CreateCpu, kAnyShape},
    {"TensorArrayRead", "handle: Ref(string); index: int32; flow_in: float32", "value: dtype", "dtype: type",
     InferArrayRead, ArrayReadCpu, kAnyShape},
    {"TensorArrayReadV2", "handle: resource; index: int32; flow_in: float32", "value: dtype", "dtype: type",
     InferArrayRead, ArrayReadCpu, kAnyShape},
    {"TensorArrayReadV3", "handle: resource; index: int32; flow_in: float32", "value: dtype", "dtype: type",
     InferArrayRead, ArrayReadCpu, kAnyShape},
    {"TensorArrayWrite", "handle: Ref(string); index: int32; value: T; flow_in: float32", "flow_out: float32",
     "T: type", InferScalars, WriteCpu, kAnyShape},
    {"TensorArrayWriteV2", "handle: resource; index: int32; value: T; flow_in: float32", "flow_out: float32", "T: type",
     InferScalars, WriteCpu, kAnyShape},
    {"TensorArrayWriteV3", "handle: resource; index: int32; value: T; flow_in: float32", "flow_out: float32", "T: type",
     InferScalars, WriteCpu, kAnyShape},
    {"TensorArrayGather", "handle: Ref(string); indices: int32; flow_in: float32", "value: dtype",
     "dtype: type; element_shape: shape = unknown", InferArrayGather, ArrayGatherCpu, kAnyShape},
    {"TensorArrayGatherV2", "handle: resource; indices: int32; flow_in: float32", "value: dtype",
     "dtype: type; element_shape: shape = unknown", InferArrayGather, ArrayGatherCpu, kAnyShape},
    {"TensorArrayGatherV3", "handle: resource; indices: int32; flow_in: float32", "value: dtype",
     "dtype: type; element_shape: shape = unknown", InferArrayGather, ArrayGatherCpu, kAnyShape},
    {"TensorArrayPack", "handle: Ref(string); flow_in: float32", "value: dtype",
     "dtype: type; element_shape: shape = unknown", InferArrayGather, ArrayGatherCpu, kAnyShape},
    {"TensorArrayScatter", "handle: Ref(string); indices: int32; value: T; flow_in: float32", "flow_out: float32",
     "T: type", InferScalars, ArrayScatterCpu, kAnyShape},
    {"TensorArrayScatterV2", "handle: resource; indices: int32; value: T; flow_in: float32", "flow_out: float32",
     "T: type", InferScalars, ArrayScatterCpu, kAnyShape},
    {"TensorArrayScatterV3", "handle: resource; indices: int32; value: T; flow_in: float32", "flow_out: float32",
     "T: type", InferScalars, ArrayScatterCpu, kAnyShape},
    {"TensorArrayUnpack", "handle: Ref(string); value: T; flow_in: float32", "flow_out: float32", "T: type",
     InferScalars, ArrayScatterCpu, kAnyShape},
    {"TensorArraySplit", "handle: Ref(string); value: T; lengths: int64; flow_in: float32", "flow_out: float32",
     "T: type", InferScalars, SplitCpu, kAnyShape},
    {"TensorArraySplitV2", "handle: resource; value: T; lengths: int64; flow_in: float32", "flow_out: float32",
     "T: type", InferScalars, SplitCpu, kAnyShape},
    {"TensorArraySplitV3", "handle: resource; value: T; lengths: int64; flow_in: float32", "flow_out: float32",
     "T: type", InferScalars, SplitCpu, kAnyShape},
    {"TensorArrayConcat", "handle: Ref(string); flow_in: float32", "value: dtype; lengths: int64",
     "dtype: type; element_shape_except0: shape = unknown", InferArrayConcat, ArrayConcatCpu, kAnyShape},
    {"TensorArrayConcatV2", "handle: resource; flow_in: float32", "value: dtype; lengths: int64",
     "dtype: type; element_shape_except0: shape = unknown", InferArrayConcat, ArrayConcatCpu, kAnyShape},
    {"TensorArrayConcatV3", "handle: resource; flow_in: float32", "value: dtype; lengths: int64",
     "dtype: type; element_shape_except0: shape = unknown", InferArrayConcat, ArrayConcatCpu, kAnyShape},
    {"TensorArraySize", "handle: Ref(string); flow_in: float32", "size: int32", "", InferScalars, ArraySizeCpu,
     kAnyShape},
    {"TensorArraySizeV2", "handle: resource; flow_in: float32", "size: int32", "", InferScalars, ArraySizeCpu,
     kAnyShape},
    {"TensorArraySizeV3", "handle: resource; flow_in: float32", "size: int32", "", InferScalars, ArraySizeCpu,
     kAnyShape},
    {"TensorArrayClose", "handle: Ref(string)", "", "", InferNothing, CloseCpu, kAnyShape},
    {"TensorArrayCloseV2", "handle: resource", "", "", InferNothing, CloseCpu, kAnyShape},
    {"TensorArrayCloseV3", "handle: resource", "", "", InferNothing, CloseCpu, kAnyShape},
};

}  // namespace

std::span<const OpDef> TensorArrayOps() { return kOps; }

}  // namespace tensorctl

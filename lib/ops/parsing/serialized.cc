// Tensors and sparse tensors as single elements: a TensorProto in a string, or the tensor itself in a variant.
// A sparse tensor is three such elements along a last axis.
#include "lib/codecs/tensor_proto.h"
#include "lib/ops/core/environment.h"
#include "lib/ops/sparse/sparse.h"

namespace tensorctl {
namespace {

struct BoxedTensor : Object {
  Tensor tensor;
};

void Store(const Tensor& tensor, Tensor& elements, int64_t index) {
  if (elements.dtype() == DType::kString) {
    elements.mutable_data<std::string>()[index] = EncodeTensorMessage(tensor);
    return;
  }
  const auto box = std::make_shared<BoxedTensor>();
  box->tensor = tensor.Owned();
  elements.mutable_data<Handle>()[index] = box;
}

Tensor Load(const Tensor& elements, int64_t index, DType dtype) {
  Tensor tensor = elements.dtype() == DType::kString
                      ? DecodeTensorMessage(elements.data<std::string>()[index])
                      : ObjectOf<BoxedTensor>(elements.Part(index, {}), "a tensor").tensor;
  Require(tensor.dtype() == dtype, "element {} holds {}, but must hold {}", index, tensor.dtype(), dtype);
  return tensor;
}

void StoreSparse(const Sparse& sparse, Tensor& elements, int64_t row) {
  Store(sparse.indices, elements, 3 * row);
  Store(sparse.values, elements, 3 * row + 1);
  Store(Tensor::Vector(sparse.shape.dims()), elements, 3 * row + 2);
}

Sparse LoadSparse(const Tensor& elements, int64_t row, DType dtype) {
  Sparse sparse{Load(elements, 3 * row, DType::kInt64), Load(elements, 3 * row + 1, dtype),
                DenseShapeOf(Load(elements, 3 * row + 2, DType::kInt64))};
  Require(sparse.values.rank() == 1 && sparse.indices.shape() == Shape{sparse.values.size(), sparse.rank()},
          "sparse tensor {} has indices {} and values {} for the shape {}", row, sparse.indices.shape(),
          sparse.values.shape(), sparse.shape);
  return sparse;
}

Kernel SerializeTensorCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) { Store(r.input(0), r.output(0), 0); };
}

void InferParseTensor(InferContext& c) { c.RequireScalar(0); }

Kernel ParseTensorCpu(const PrepareContext& c) {
  return [dtype = c.output(0).dtype](RunContext& r) { r.set_output(0, Load(r.input(0), 0, dtype)); };
}

void InferSerialize(InferContext& c) {
  InferSparseInput(c, 0);
  c.set_shape(0, {3});
}

Kernel SerializeCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) { StoreSparse(Sparse::OfInput(r, 0), r.output(0), 0); };
}

void InferSerializeRows(InferContext& c) {
  const int64_t rank = InferSparseInput(c, 0).rank;
  Require(rank == kUnknownDim || rank > 1, "the sparse tensor has rank {}, but must have 2 or more", rank);
  c.set_shape(0, {c.ShapeFromValue(2)[0], 3});
}

Kernel SerializeRowsCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const Sparse in = Sparse::OfInput(r, 0);
    in.RequireInBounds().RequireOrdered();
    const Shape shape = in.shape.Slice(1);
    for (int64_t row = 0, first = 0; row < in.shape[0]; ++row) {
      int64_t count = 0;
      while (first + count < in.count() && in.index(first + count)[0] == row) ++count;
      Sparse part{Tensor(DType::kInt64, {count, shape.rank()}), in.values.Part(first, {count}), shape};
      for (int64_t i = 0; i < count; ++i)
        std::ranges::copy(in.index(first++).subspan(1), part.mutable_index(i).begin());
      StoreSparse(part, r.output(0), row);
    }
  };
}

// The variant is the input's rank, or 0 for any.
void InferDeserialize(InferContext& c) {
  const Shape shape = c.op().variant != 0 ? c.ShapeOfRank(0, c.op().variant) : c.ShapeOfRankBetween(0, 1);
  Require(Compatible(shape[-1], 3) && shape.size() != 0,
          "the input has shape {}, but must hold triples along its last axis", shape);
  SetSparseOutput(c, 0, {});
}

// The input's other axes come first in the result, and each of the rest is as long as it is in any element.
Kernel DeserializeCpu(const PrepareContext& c) {
  return [batch = c.shape(0).Slice(0, -1), dtype = c.output(1).dtype](RunContext& r) {
    const std::vector<int64_t> strides = StridesOf(batch);
    std::vector<int64_t> indices;
    std::vector<Tensor> values;
    Shape shape;
    for (int64_t row = 0; row < batch.size(); ++row) {
      const Sparse part = LoadSparse(r.input(0), row, dtype);
      if (row == 0) shape = part.shape;
      MergeDims(shape.rank(), part.rank(), "the ranks of the sparse tensors");
      for (int axis = 0; axis < shape.rank(); ++axis) shape.Set(axis, std::max(shape[axis], part.shape[axis]));
      for (int64_t i = 0; i < part.count(); ++i) {
        for (int axis = 0; axis < batch.rank(); ++axis) indices.push_back(row / strides[axis] % batch[axis]);
        indices.insert(indices.end(), part.index(i).begin(), part.index(i).end());
      }
      values.push_back(part.values);
    }
    const Tensor joined = JoinRows(values, dtype, {});
    Sparse{Tensor::Vector(std::move(indices)).Reshaped({joined.size(), batch.rank() + shape.rank()}), joined,
           batch + shape}
        .SetOutput(r, 0);
  };
}

constexpr OpDef kOps[] = {
    {.name = "SerializeTensor",
     .inputs = "tensor: T",
     .outputs = "serialized: string",
     .attrs = "T: type",
     .infer = InferScalars,
     .cpu = SerializeTensorCpu},
    {.name = "ParseTensor",
     .inputs = "serialized: string",
     .outputs = "output: out_type",
     .attrs = "out_type: type",
     .infer = InferParseTensor,
     .cpu = ParseTensorCpu},
    {.name = "SerializeSparse",
     .inputs = "sparse_indices: int64; sparse_values: T; sparse_shape: int64",
     .outputs = "serialized_sparse: out_type",
     .attrs = "T: type; out_type: {string, variant} = string",
     .infer = InferSerialize,
     .cpu = SerializeCpu},
    {.name = "SerializeManySparse",
     .inputs = "sparse_indices: int64; sparse_values: T; sparse_shape: int64",
     .outputs = "serialized_sparse: out_type",
     .attrs = "T: type; out_type: {string, variant} = string",
     .infer = InferSerializeRows,
     .cpu = SerializeRowsCpu},
    {.name = "DeserializeSparse",
     .inputs = "serialized_sparse: Tserialized",
     .outputs = "sparse_indices: int64; sparse_values: dtype; sparse_shape: int64",
     .attrs = "dtype: type; Tserialized: {string, variant} = string",
     .infer = InferDeserialize,
     .cpu = DeserializeCpu},
    {.name = "DeserializeManySparse",
     .inputs = "serialized_sparse: string",
     .outputs = "sparse_indices: int64; sparse_values: dtype; sparse_shape: int64",
     .attrs = "dtype: type",
     .infer = InferDeserialize,
     .cpu = DeserializeCpu,
     .variant = 2},
};

}  // namespace

std::span<const OpDef> SerializedOps() { return kOps; }

}  // namespace tensorctl

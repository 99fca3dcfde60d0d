// Ops on the diagonals of matrices.
#include "lib/ops/array/copying.h"

namespace tensorctl {
namespace {

void InferDiag(InferContext& c) { c.set_shape(0, c.ShapeOfRankBetween(0, 1) + c.shape(0)); }

Kernel DiagCpu(const PrepareContext& c) {
  const int64_t size = c.shape(0).size();
  return [copy = StridedCopy({size}, {0, {1}}, {0, {size + 1}})](RunContext& r) {
    ClearElements(r.output(0));
    copy.Run(r.input(0), r.output(0));
  };
}

void InferDiagPart(InferContext& c) {
  const Shape& input = c.ShapeOfRankBetween(0, 2);
  if (input.has_rank())
    c.set_shape(0, MergeShapes(input.Slice(0, input.rank() / 2), input.Slice(input.rank() / 2),
                               "the halves of the input's shape"));
}

Kernel DiagPartCpu(const PrepareContext& c) {
  const int64_t size = c.output(0).shape.size();
  return CopyKernel({{size}, {0, {size + 1}}, {0, {1}}});
}

// Diagonals `low` to `high`; 0 is the main one and those above it are positive. Packed, they are
// [..., count, longest] from `high` down, without the count if it is 1.
struct Band {
  int64_t low = 0;
  int64_t high = 0;

  int64_t count() const { return high - low + 1; }
  int packed_rank() const { return low == high ? 1 : 2; }
  int64_t Longest(int64_t rows, int64_t columns) const {
    if (rows == kUnknownDim || columns == kUnknownDim) return kUnknownDim;
    for (int64_t k : {low, high})
      Require(k == 0 || (-rows < k && k < columns), "a {} by {} matrix has no diagonal {}", rows, columns, k);
    return std::min(rows + std::min<int64_t>(high, 0), columns - std::max<int64_t>(low, 0));
  }
  Shape Packed(const Shape& matrices) const {
    const int64_t longest = Longest(matrices[-2], matrices[-1]);
    return matrices.Slice(0, -2) + (low == high ? Shape{longest} : Shape{count(), longest});
  }
};

Band BandOf(const std::vector<int64_t>& k) {
  Require(k.size() == 1 || k.size() == 2, "k has {} elements, but must have one or two", k.size());
  Require(k.front() <= k.back(), "k is {}, but its first element cannot be above its second", ListText(k));
  return {k.front(), k.back()};
}

// The oldest versions have no input k.
std::optional<Band> InferBand(const InferContext& c, int k) {
  if (k >= c.num_inputs()) return Band();
  c.ShapeOfRankBetween(k, 0, 1);
  const auto values = c.Ints(k);
  return values ? std::optional(BandOf(*values)) : std::nullopt;
}

// One copy per diagonal, between the matrices and the packed form.
std::vector<StridedCopy> PlanBand(const PrepareContext& c, int k, const Shape& matrices, bool packs) {
  const Band band = k < c.num_inputs() ? BandOf(c.Ints(k)) : Band();
  const auto* given_align = c.attrs().FindAs<std::string>("align");
  const std::string align = given_align != nullptr ? *given_align : "LEFT_LEFT";
  const int64_t rows = matrices[-2];
  const int64_t columns = matrices[-1];
  const int64_t longest = band.Longest(rows, columns);
  std::vector<StridedCopy> copies;
  for (int64_t d = band.high; d >= band.low; --d) {
    const int64_t length = Band{d, d}.Longest(rows, columns);
    const bool is_left = (d >= 0 && align.starts_with("LEFT")) || (d <= 0 && align.ends_with("LEFT"));
    const Layout packed{(band.high - d) * longest + (is_left ? 0 : longest - length), {band.count() * longest, 1}};
    const Layout spread{d >= 0 ? d : -d * columns, {rows * columns, columns + 1}};
    copies.emplace_back(Shape{matrices.size(0, matrices.rank() - 2), length}, packs ? spread : packed,
                        packs ? packed : spread);
  }
  return copies;
}

// The output starts as the last input, the padding value, or as zeros in the oldest versions.
Kernel PaddedKernel(std::vector<StridedCopy> copies) {
  return [copies = std::move(copies)](RunContext& r) {
    Tensor& out = r.output(0);
    if (r.num_inputs() == 1) ClearElements(out);
    if (r.num_inputs() > 1) FillElements(r.input(r.num_inputs() - 1), 0, out, 0, out.size());
    for (const StridedCopy& copy : copies) copy.Run(r.input(0), out);
  };
}

void InferMatrixDiag(InferContext& c) {
  const std::optional<Band> band = InferBand(c, 1);
  const bool has_sizes = c.num_inputs() > 1;
  for (int i = 2; i < c.num_inputs(); ++i) c.RequireScalar(i);
  const std::optional<int64_t> given_rows = has_sizes ? c.Int(2) : -1;
  const std::optional<int64_t> given_columns = has_sizes ? c.Int(3) : -1;
  if (!band) return;
  const Shape& packed = c.ShapeOfRankBetween(0, band->packed_rank());
  Shape shape = packed.Slice(0, -band->packed_rank()) + Shape{given_rows.value_or(-1), given_columns.value_or(-1)};
  if (given_rows && given_columns && packed[-1] != kUnknownDim) {
    const int64_t least_rows = packed[-1] - std::min<int64_t>(band->high, 0);
    const int64_t least_columns = packed[-1] + std::max<int64_t>(band->low, 0);
    const bool is_square = *given_rows == -1 && *given_columns == -1;
    if (*given_rows == -1) shape.Set(-2, is_square ? std::max(least_rows, least_columns) : least_rows);
    if (*given_columns == -1) shape.Set(-1, is_square ? shape[-2] : least_columns);
    Require(shape[-2] >= least_rows && shape[-1] >= least_columns, "diagonal {} does not fit a {} by {} matrix", packed,
            shape[-2], shape[-1]);
  }
  Require(Compatible(packed, band->Packed(shape)), "diagonal has shape {}, but those diagonals of {} have {}", packed,
          shape, band->Packed(shape));
  c.set_shape(0, shape);
}

Kernel MatrixDiagCpu(const PrepareContext& c) { return PaddedKernel(PlanBand(c, 1, c.output(0).shape, false)); }

void InferMatrixDiagPart(InferContext& c) {
  const Shape& input = c.ShapeOfRankBetween(0, 2);
  if (c.num_inputs() > 2) c.RequireScalar(2);
  if (const std::optional<Band> band = InferBand(c, 1)) c.set_shape(0, band->Packed(input));
}

Kernel MatrixDiagPartCpu(const PrepareContext& c) { return PaddedKernel(PlanBand(c, 1, c.shape(0), true)); }

void InferMatrixSetDiag(InferContext& c) {
  Shape shape = c.ShapeOfRankBetween(0, 2);
  if (const std::optional<Band> band = InferBand(c, 2)) {
    const Shape& packed = c.ShapeOfRankBetween(1, band->packed_rank());
    Require(Compatible(packed, band->Packed(shape)), "diagonal has shape {}, but those diagonals of {} have {}", packed,
            shape, band->Packed(shape));
    shape = MergeShapes(shape, packed.Slice(0, -band->packed_rank()) + Shape::OfRank(2), "shapes");
  }
  c.set_shape(0, shape);
}

Kernel MatrixSetDiagCpu(const PrepareContext& c) {
  return [copies = PlanBand(c, 2, c.shape(0), false)](RunContext& r) {
    CopyElements(r.input(0), 0, r.output(0), 0, r.input(0).size());
    for (const StridedCopy& copy : copies) copy.Run(r.input(1), r.output(0));
  };
}

void InferBandPart(InferContext& c) {
  c.RequireScalar(1);
  c.RequireScalar(2);
  c.set_shape(0, c.ShapeOfRankBetween(0, 2));
}

Kernel BandPartCpu(const PrepareContext& c) {
  const int64_t rows = c.shape(0)[-2];
  const int64_t columns = c.shape(0)[-1];
  const int64_t below = c.Int(1) < 0 ? rows : c.Int(1);
  const int64_t above = c.Int(2) < 0 ? columns : c.Int(2);
  Require(below <= rows && above <= columns, "num_lower {} or num_upper {} is past a {} by {} matrix", below, above,
          rows, columns);
  return [=](RunContext& r) {
    Tensor& out = r.output(0);
    ClearElements(out);
    for (int64_t row = 0; row < out.size() / columns; ++row) {
      const int64_t begin = row * columns + std::clamp<int64_t>(row % rows - below, 0, columns);
      CopyElements(r.input(0), begin, out, begin, row * columns + std::min(row % rows + above + 1, columns) - begin);
    }
  };
}

constexpr OpDef kOps[] = {
    {"Diag", "diagonal: T", "output: T", "T: {floats, complex, index}", InferDiag, DiagCpu},
    {"DiagPart", "input: T", "diagonal: T", "T: {floats, complex, index}", InferDiagPart, DiagPartCpu},
    {"MatrixDiag", "diagonal: T", "output: T", "T: type", InferMatrixDiag, MatrixDiagCpu},
    {"MatrixDiagV2", "diagonal: T; k: int32; num_rows: int32; num_cols: int32; padding_value: T", "output: T",
     "T: type", InferMatrixDiag, MatrixDiagCpu},
    {"MatrixDiagV3", "diagonal: T; k: int32; num_rows: int32; num_cols: int32; padding_value: T", "output: T",
     "T: type; align: {'LEFT_RIGHT', 'RIGHT_LEFT', 'LEFT_LEFT', 'RIGHT_RIGHT'} = 'RIGHT_LEFT'", InferMatrixDiag,
     MatrixDiagCpu},
    {"MatrixDiagPart", "input: T", "diagonal: T", "T: type", InferMatrixDiagPart, MatrixDiagPartCpu},
    {"MatrixDiagPartV2", "input: T; k: int32; padding_value: T", "diagonal: T", "T: type", InferMatrixDiagPart,
     MatrixDiagPartCpu},
    {"MatrixDiagPartV3", "input: T; k: int32; padding_value: T", "diagonal: T",
     "T: type; align: {'LEFT_RIGHT', 'RIGHT_LEFT', 'LEFT_LEFT', 'RIGHT_RIGHT'} = 'RIGHT_LEFT'", InferMatrixDiagPart,
     MatrixDiagPartCpu},
    {"MatrixSetDiag", "input: T; diagonal: T", "output: T", "T: type", InferMatrixSetDiag, MatrixSetDiagCpu},
    {"MatrixSetDiagV2", "input: T; diagonal: T; k: int32", "output: T", "T: type", InferMatrixSetDiag,
     MatrixSetDiagCpu},
    {"MatrixSetDiagV3", "input: T; diagonal: T; k: int32", "output: T",
     "T: type; align: {'LEFT_RIGHT', 'RIGHT_LEFT', 'LEFT_LEFT', 'RIGHT_RIGHT'} = 'RIGHT_LEFT'", InferMatrixSetDiag,
     MatrixSetDiagCpu},
    {"MatrixBandPart", "input: T; num_lower: Tindex; num_upper: Tindex", "band: T", "T: type; Tindex: {index} = int64",
     InferBandPart, BandPartCpu},
};

}  // namespace

std::span<const OpDef> DiagonalOps() { return kOps; }

}  // namespace tensorctl

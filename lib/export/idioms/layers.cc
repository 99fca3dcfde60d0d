#include "lib/export/idioms/layers.h"

#include <algorithm>

#include "lib/passes/channels.h"

namespace tensorctl::exporter {
namespace {

Ints SpatialPart(const Ints& all) {
  if (all.front() != 1 || all.back() != 1) FailUnsupported("its window moves over the batch or the channels");
  return {all.begin() + 1, all.end() - 1};
}

// The axes of `image` that a node takes out of its shape, as `tf.shape(x)[1:3]` does.
std::optional<Ints> AxesOfShape(const NodeView& slice, Port image) {
  if (!slice.Is(ops::kStridedSlice) || !slice.Producer(0).Is(ops::kShape) || slice.Producer(0).port(0) != image ||
      slice.NumberAt(3) != 1 || slice.attrs().Int("begin_mask") != 0 || !slice.NumberAt(1) ||
      slice.out().shape.size() <= 0)
    return std::nullopt;
  const int first = NormalizeAxis(slice.IntsAt(1)[0], slice.Producer(0).rank());
  return AxesFrom(first, first + static_cast<int>(slice.out().shape.size()));
}

// The constant by which a node multiplies those lengths of the image.
std::optional<Ints> FactorsOf(const NodeView& product, Port image, const Ints& axes) {
  if (AxesOfShape(product, image) == axes) return Ints(axes.size(), 1);
  for (int k = 0; k < 2 && product.Is(ops::kMul); ++k) {
    if (!product.ValueAt(k) || AxesOfShape(product.Producer(1 - k), image) != axes) continue;
    Ints factors = product.IntsAt(k);
    factors.resize(axes.size(), factors[0]);
    return factors;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Ints> WindowGeometry::SamePads(const Shape& image) const {
  Ints amounts(2 * taps.size());
  for (int k = 0; k < rank(); ++k) {
    const int64_t size = strides[k] == 1 || span(k) == 1 ? 1 : image[k + 1];
    if (size == kUnknownDim) return std::nullopt;
    const int64_t total = std::max<int64_t>((CeilDiv(size, strides[k]) - 1) * strides[k] + span(k) - size, 0);
    amounts[k] = total / 2;
    amounts[rank() + k] = total - total / 2;
  }
  return amounts;
}

WindowGeometry GeometryOf(const NodeView& view, const Shape& image, const Shape* filter) {
  const AttrMap& attrs = view.attrs();
  if (HasChannelsFirst(view.node())) FailUnsupported("its channels are first");
  if (filter != nullptr && !filter->is_known()) FailUnsupported("the shape of its filter is not known");
  WindowGeometry window{.taps = filter != nullptr ? filter->Slice(0, -2).dims() : SpatialPart(attrs.Ints("ksize")),
                        .strides = SpatialPart(attrs.Ints("strides")),
                        .is_same = attrs.String("padding") == "SAME"};
  window.dilations = attrs.Find("dilations") != nullptr ? SpatialPart(attrs.Ints("dilations")) : Ints(window.rank(), 1);
  window.pads = window.is_same ? window.SamePads(image) : Ints(2 * window.taps.size());
  for (int k = 0; k < window.rank() && attrs.String("padding") == "EXPLICIT"; ++k) {
    (*window.pads)[k] = attrs.Ints("explicit_paddings")[2 * k + 2];
    (*window.pads)[window.rank() + k] = attrs.Ints("explicit_paddings")[2 * k + 3];
  }
  return window;
}

std::optional<BiasAfter> FindBiasAfter(const NodeView& view) {
  const std::optional<NodeView> reader = view.OnlyReader();
  const Shape& shape = view.out().shape;
  if (!reader || !reader->Is(ops::kBiasAdd, ops::kAddV2) || HasChannelsFirst(reader->node()) || shape.rank() < 1)
    return std::nullopt;
  const Tensor bias = reader->ValueAt(reader->port(0).node == view.number() ? 1 : 0);
  if (!bias || bias.rank() < 1 || bias.rank() > shape.rank() || bias.size() != shape[-1] || bias.dim(-1) != shape[-1])
    return std::nullopt;
  return BiasAfter{*reader, bias.Reshaped({bias.size()})};
}

std::optional<Ints> UpsamplingFactors(const NodeView& resize) {
  const Shape& from = resize.shape();
  const Shape& to = resize.out().shape;
  if (from[1] > 0 && from[2] > 0 && to[1] > 0 && to[2] > 0) {
    if (to[1] % from[1] != 0 || to[2] % from[2] != 0) return std::nullopt;
    return Ints{to[1] / from[1], to[2] / from[2]};
  }
  const NodeView size = resize.Producer(1);
  if (!size.Is(ops::kPack)) return FactorsOf(size, resize.port(0), {1, 2});
  const std::optional<Ints> rows = FactorsOf(size.Producer(0), resize.port(0), {1});
  const std::optional<Ints> columns = FactorsOf(size.Producer(1), resize.port(0), {2});
  return rows && columns ? std::optional(Ints{rows->front(), columns->front()}) : std::nullopt;
}

}  // namespace tensorctl::exporter

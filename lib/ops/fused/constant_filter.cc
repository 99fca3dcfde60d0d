#include "lib/ops/fused/constant_filter.h"

#include "lib/ops/core/environment.h"

namespace tensorctl {

cpu::Filter ConstantFilter(const PrepareContext& c, int input) {
  const Tensor& tensor = c.input(input).value;
  return {tensor, [tensor, derived = &c.environment().derived](std::string_view form, FunctionRef<Handle()> make) {
            return derived->FindOrMake(tensor, form, make);
          }};
}

cpu::Filter ConstantFilter(const PrepareContext& c, int input, const FusedParameters* fused) {
  cpu::Filter filter = ConstantFilter(c, input);
  filter.has_filters_first = fused != nullptr && fused->has_filters_first;
  return filter;
}

}  // namespace tensorctl

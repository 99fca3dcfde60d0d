#include "lib/ops/fused/constant_filter.h"

#include "lib/ops/core/environment.h"

namespace tensorctl {

cpu::Filter ConstantFilter(const PrepareContext& c, int input) {
  const Tensor& tensor = c.input(input).value;
  return {tensor, [tensor, derived = &c.environment().derived](std::string_view form, FunctionRef<Handle()> make) {
            return derived->FindOrMake(tensor, form, make);
          }};
}

}  // namespace tensorctl

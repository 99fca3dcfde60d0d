#include "lib/convert/evaluate.h"

namespace tensorctl {

std::vector<Evaluated> EvaluateEach(const Model& model, const SessionOptions& options, std::span<const Tensor> feeds) {
  std::vector<Evaluated> results;
  if (options.outputs.empty()) return results;
  try {
    for (const Tensor& value : Session(model, options).Run(feeds)) results.push_back({value.Owned()});
    return results;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kInternal || error.kind() == ErrorKind::kResource) throw;
    if (options.outputs.size() == 1) return {{Tensor(), error}};
  }
  const auto middle = options.outputs.begin() + std::ssize(options.outputs) / 2;
  SessionOptions half = options;
  half.outputs.assign(options.outputs.begin(), middle);
  results = EvaluateEach(model, half, feeds);
  half.outputs.assign(middle, options.outputs.end());
  for (Evaluated& result : EvaluateEach(model, half, feeds)) results.push_back(std::move(result));
  return results;
}

}  // namespace tensorctl

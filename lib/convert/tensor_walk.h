// Computes a long list of a model's tensors in batches, since all of them may not fit in memory. Each batch is fed what
// it needs of the batches before it, so that the whole costs about one run.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/convert/evaluate.h"

namespace tensorctl {

class TensorWalk {
 public:
  // Walks options.outputs, which are in an order of computing. `batch_bytes` is about the most that one batch holds.
  TensorWalk(const Model& model, SessionOptions options, std::vector<Tensor> feeds, size_t batch_bytes);

  // How many tensors the next batch has room for: at least one, until all are done.
  size_t Affordable() const;
  std::vector<Evaluated> Next(size_t count);

  // What the next batch will be fed.
  std::vector<std::string> Inputs() const;

 private:
  struct Target {
    std::optional<size_t> bytes;
    size_t last_reader = 0;  // The last target that is computed from it, if it can be fed.
  };
  struct Kept {
    size_t target;
    Tensor value;
  };

  void FindReaders(const Flow& flow);
  void Keep(std::span<const Evaluated> batch);

  const Model& model_;
  const SessionOptions options_;
  const std::vector<Tensor> feeds_;
  const size_t batch_bytes_;
  std::vector<Target> targets_;
  size_t next_ = 0;
  size_t guessed_bytes_;  // For a tensor whose size depends on data.
  std::vector<Kept> kept_;
};

}  // namespace tensorctl

// "@PrologueConv" is a pointwise "@Conv" whose input is never stored. That is the pieces side by side along the
// channels, put through a scale, a bias and an activation.
#pragma once

#include "lib/ops/fused/epilogue.h"

namespace tensorctl {

struct PrologueParameters : FusedParameters {
  PrologueParameters(const FusedParameters& conv, cpu::Epilogue prologue)
      : FusedParameters(conv), prologue(std::move(prologue)) {}

  std::string Describe() const override;

  cpu::Epilogue prologue;
};

}  // namespace tensorctl

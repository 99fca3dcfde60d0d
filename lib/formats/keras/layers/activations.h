// Activations, for the layers and functions that apply them.
#pragma once

#include "lib/formats/keras/layer_call.h"

namespace tensorctl::keras {

// Applies the activation that the option names, or the layer that stands for it.
Expr Activate(LayerCall& call, const Expr& x, std::string_view key = "activation");

// Softmax or LogSoftmax over all these axes at once.
Expr SoftmaxOver(const Expr& x, const Ints& axes, std::string_view op = "Softmax");

// How a softmax leaves out the scores that a mask rules out. They differ where it rules out a whole row.
enum class SoftmaxMasking { kAdded, kReplaced, kZeroed };
SoftmaxMasking SoftmaxMaskingOf(Release release);
Expr MaskedSoftmax(const Expr& scores, const Ints& axes, const Expr& mask, SoftmaxMasking masking);

}  // namespace tensorctl::keras

// Training leaves these in a graph, and each costs a pass over its tensor.
//
//   CheckNumerics(x)   =>   x
#include "lib/passes/editor.h"

namespace tensorctl {

void DropNumericChecks(Editor& editor) {
  for (int i = 0, count = editor.size(); i < count; ++i) {
    if (editor.IsSound(i, ops::kCheckNumerics)) editor.Forward(i, editor.node(i).inputs[0]);
  }
}

}  // namespace tensorctl

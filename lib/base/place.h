// Saying where an error happened, for the layer that knows the file or the node.
#pragma once

#include <string_view>

#include "lib/base/error.h"

namespace tensorctl {

// Returns what `action` does. An Error from it becomes "place: message".
template <class Action>
decltype(auto) At(std::string_view place, const Action& action) {
  try {
    return action();
  } catch (Error& error) {
    error.AddPlace(place);
    throw;
  }
}

}  // namespace tensorctl

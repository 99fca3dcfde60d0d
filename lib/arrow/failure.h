// Keeps Arrow's statuses and exceptions on this side of the interface.
#pragma once

#include <arrow/status.h>

#include <exception>
#include <string>

namespace tensorctl::arrow_plugin {

// Null if the action succeeds. Otherwise the cause, which `kept` holds.
template <class Action>
const char* FailureOf(std::string& kept, const Action& action) {
  try {
    const arrow::Status status = action();
    if (status.ok()) return nullptr;
    kept = status.message();
  } catch (const std::exception& error) {
    kept = error.what();
  }
  return kept.c_str();
}

}  // namespace tensorctl::arrow_plugin

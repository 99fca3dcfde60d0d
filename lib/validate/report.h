// validate's three forms of output.
#pragma once

#include <span>
#include <string>

#include "lib/validate/examine.h"

namespace tensorctl {

struct Report {
  std::string model;  // As the user named it.
  std::string file;   // The one with the graph in it.
  bool ok = false;
  std::vector<ExaminedTensor> inputs;
  std::vector<ExaminedTensor> outputs;
  Findings findings;
};

std::string ReportText(const Report& report);
std::string ReportJson(const Report& report);  // One line.
std::string ReportSarif(std::span<const Report> reports);

// A list of {"name", "dtype", "shape"}.
std::string TensorsJson(std::span<const ExaminedTensor> tensors);
// A line each, in columns, safe for a terminal.
std::string TensorsText(std::span<const ExaminedTensor> inputs, std::span<const ExaminedTensor> outputs);

bool IsFindingCode(std::string_view code);

}  // namespace tensorctl

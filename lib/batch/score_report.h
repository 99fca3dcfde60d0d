// What `eval` prints and draws.
#pragma once

#include <string>

#include "lib/batch/scores.h"

namespace tensorctl {

// `items` are those that were scored.
std::string ScoresText(const Scores& scores, int64_t items);
std::string ScoresJson(const Scores& scores, int64_t items, int64_t failed);

// A row for each true class, shaded by the share of it that got each answer.
std::string ConfusionSvg(const Scores& scores);

}  // namespace tensorctl

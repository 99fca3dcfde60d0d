// All that the file of an op family needs.
#pragma once

#include <algorithm>
#include <span>

#include "lib/base/dispatch.h"
#include "lib/base/parallel.h"
#include "lib/ops/core/context.h"
#include "lib/ops/core/op_def.h"

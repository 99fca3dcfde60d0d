#include "tests/fuzz/chance.h"

#include <limits>

namespace tensorctl {
namespace {

constexpr int64_t kLargeInts[] = {127,       128,       254,        255,        256,
                                  65535,     65536,     1 << 30,    INT32_MAX,  INT32_MAX - 1,
                                  INT32_MIN, 1LL << 31, 1LL << 32,  1LL << 62,  (1LL << 32) + 1,
                                  INT64_MAX, INT64_MIN, -1LL << 32, -1LL << 62, INT64_MAX - 1};
constexpr double kOddFloats[] = {0,
                                 -0.0,
                                 0.5,
                                 1e-9,
                                 1e-38,
                                 1e-44,
                                 1e4,
                                 3e9,
                                 -3e9,
                                 1e19,
                                 -1e19,
                                 3e38,
                                 -3e38,
                                 1e300,
                                 std::numeric_limits<double>::infinity(),
                                 -std::numeric_limits<double>::infinity(),
                                 std::numeric_limits<double>::quiet_NaN()};
constexpr const char* kWords[] = {"",     " ",    ",",        "\"",        "a",    "a b",  "-1",
                                  "1e99", "\xff", "\xc3\xa9", "\xf0\x9f",  "{}",   "%s",   "(a*)",
                                  "\\9",  "...",  "->",       "ij,jk->ik", "NCHW", "NHWC", "UTF-16-BE"};

}  // namespace

int64_t Chance::AnyInt() { return OneIn(3) ? Pick(kLargeInts) : Below(12) - 3; }

double Chance::AnyFloat() { return OneIn(2) ? Pick(kOddFloats) : static_cast<double>(Below(17) - 8) / 2; }

std::string Chance::ChangedText(std::string text) {
  const size_t at = Below(std::ssize(text) + 1);
  if (OneIn(4)) return Pick(kWords);
  if (OneIn(4)) return text.insert(at, Pick(kWords));
  if (OneIn(4)) return text.erase(at, Below(8));
  return text.replace(at, 1, 1, static_cast<char>(OneIn(2) ? random_() : Pick(kLargeInts)));
}

}  // namespace tensorctl

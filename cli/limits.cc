// A thread watches the clock and the memory in use. Kernel limits would not do: they count address space that
// threads and CUDA reserve and never touch.
#include "cli/limits.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <chrono>
#include <cmath>
#include <thread>

#include "cli/console.h"
#include "lib/base/error.h"
#include "lib/base/input_file.h"
#include "lib/base/memory_limit.h"
#include "lib/base/text.h"

namespace tensorctl::cli {
namespace {

using Seconds = std::chrono::duration<double>;

// Takes a positive number from the front of `text`; 0 if there is none.
double TakeAmount(std::string_view& text) {
  double amount = 0;
  text.remove_prefix(std::from_chars(text.data(), text.data() + text.size(), amount).ptr - text.data());
  return std::isfinite(amount) && amount > 0 ? amount : 0;
}

Seconds ParseSeconds(std::string_view text) {
  std::string_view unit = text;
  const double amount = TakeAmount(unit);
  const double scale = unit.empty() || unit == "s" ? 1 : unit == "m" ? 60 : unit == "h" ? 3600 : 0;
  if (amount * scale == 0) Fail(ErrorKind::kUsage, "--timeout takes a time such as 30, 0.5s, 10m or 2h, not {}", text);
  return Seconds(amount * scale);
}

uint64_t ParseSize(std::string_view text) {
  std::string_view unit = text;
  double bytes = TakeAmount(unit);
  const size_t power = unit.empty() ? std::string_view::npos : std::string_view("KMGT").find(std::toupper(unit[0]));
  if (power != std::string_view::npos) {
    bytes = std::ldexp(bytes, 10 * (static_cast<int>(power) + 1));
    unit.remove_prefix(1);
  }
  if (bytes < 0x1p20 || bytes > 0x1p62 || (!unit.empty() && unit != "B" && unit != "iB"))
    Fail(ErrorKind::kUsage, "--max-memory takes a size of at least 1M, such as 512M or 2G, not {}", text);
  return static_cast<uint64_t>(bytes);
}

// Mapped files are left out, since the system can take their pages back.
uint64_t MemoryInUse() {
  const Bytes file = MapFile("/proc/self/statm");
  const std::vector<std::string_view> pages = SplitText(file.view, ' ');  // All, resident, of files, ...
  return (ParseInteger(pages.at(1)).value() - ParseInteger(pages.at(2)).value()) * sysconf(_SC_PAGESIZE);
}

}  // namespace

void LimitFlags::Declare(Flags& flags) {
  flags.Text("--timeout", "SECONDS", seconds_, "Stop with status 5 after this long, such as 30, 10m or 2h");
  flags.Text("--max-memory", "SIZE", size_, "Stop with status 5 rather than use more memory, such as 512M or 2G");
}

void LimitFlags::Enforce() const {
  if (seconds_.empty() && size_.empty()) return;
  const Seconds time = seconds_.empty() ? Seconds::max() : ParseSeconds(seconds_);
  const uint64_t bytes = size_.empty() ? 0 : ParseSize(size_);
  SetMemoryLimit(bytes);
  std::thread([time, bytes, start = std::chrono::steady_clock::now(),
               too_late = fmt::format("it did not finish within --timeout {}", seconds_),
               too_large = fmt::format("out of memory: it needs more than --max-memory {}", size_)] {
    for (;;) {
      constexpr std::chrono::milliseconds kInterval{5};
      std::this_thread::sleep_for(kInterval);
      if (Seconds(std::chrono::steady_clock::now() - start) >= time) ExitAtOnce(too_late);
      if (bytes > 0 && MemoryInUse() > bytes) ExitAtOnce(too_large);
    }
  }).detach();
}

}  // namespace tensorctl::cli

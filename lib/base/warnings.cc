#include "lib/base/warnings.h"

#include <functional>
#include <mutex>
#include <set>
#include <string>

namespace tensorctl {
namespace {

void (*remark_printer)(RemarkKind, std::string_view) = nullptr;

void Remark(RemarkKind kind, std::string_view message, std::string_view topic) {
  static std::mutex mutex;
  static std::set<std::string, std::less<>> topics;
  if (remark_printer == nullptr) return;
  if (topic.empty()) topic = message;
  const std::lock_guard lock(mutex);
  if (topics.contains(topic)) return;
  topics.emplace(topic);
  remark_printer(kind, message);
}

}  // namespace

void SetRemarkPrinter(void (*print)(RemarkKind, std::string_view)) { remark_printer = print; }

void WarnOnce(std::string_view message, std::string_view topic) { Remark(RemarkKind::kWarning, message, topic); }

void NoteOnce(std::string_view message, std::string_view topic) { Remark(RemarkKind::kNote, message, topic); }

}  // namespace tensorctl

// What a reader of data has to tell the user, though it can go on. Any thread may.
#pragma once

#include <string_view>

namespace tensorctl {

enum class RemarkKind { kNote, kWarning };

// Until it is set, remarks go nowhere.
void SetRemarkPrinter(void (*print)(RemarkKind, std::string_view));

// Only the first remark on a topic is printed, so that a million items do not give a million lines. With no topic, the
// message is its own.
void WarnOnce(std::string_view message, std::string_view topic = "");
void NoteOnce(std::string_view message, std::string_view topic = "");

}  // namespace tensorctl

// Tells from a file's content what it is.
#pragma once

#include <string_view>

namespace tensorctl {

enum class Encoding { kBinary, kText, kJson };
enum class Container { kGraphDef, kMetaGraph, kSavedModel, kOtherJson };

struct FileKind {
  Container container;
  Encoding encoding;
};

// A binary graph can begin with a newline and a brace or a bracket, but its tags soon give it away.
bool IsText(std::string_view content);

// A file that is known to be something else is refused with what it is and what to do next.
FileKind Identify(std::string_view content);

// Refuses what a failed download leaves in the place of any file: a Git LFS pointer or a web page.
void RefuseStandIn(std::string_view content);

}  // namespace tensorctl

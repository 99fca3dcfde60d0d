// The sorted table that both checkpoint formats are built on, which is LevelDB's.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "lib/base/function_ref.h"
#include "lib/base/input_file.h"

namespace tensorctl {

bool IsTable(std::string_view file);

// Visits the entries in order, verifying checksums. A value keeps alive the block that it lies in.
void ForEachTableEntry(const Bytes& file, FunctionRef<void(std::string_view key, const Bytes& value)> visit);

std::string EncodeTable(const std::map<std::string, std::string>& entries);

// CRC-32C, scrambled as these files store it.
class Checksum {
 public:
  Checksum& Add(std::string_view bytes);
  uint32_t Masked() const;

 private:
  uint32_t state_ = ~0U;
};

// Four bytes, little-endian.
std::string Fixed32Bytes(uint32_t value);

}  // namespace tensorctl

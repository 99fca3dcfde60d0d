// What the two checkpoint formats share: a tensor is stored as one or more boxes, and read as any box.
#pragma once

#include <functional>
#include <vector>

#include "lib/graph/checkpoint.h"

namespace tensorctl {

// Along one axis.
struct SliceExtent {
  static constexpr int64_t kWhole = -1;

  int64_t start = 0;
  int64_t length = kWhole;
};
using Box = std::vector<SliceExtent>;  // Axes that it leaves out are whole.

// From a TensorSliceProto.
Box DecodeBox(std::string_view message);

class SlicedCheckpoint : public Checkpoint {
 public:
  // Gets the box's shape, and returns a tensor of that shape and the entry's dtype.
  using Loader = std::function<Tensor(const Shape&)>;

  explicit SlicedCheckpoint(std::string path) : path_(std::move(path)) {}

  void AddEntry(std::string_view key, Entry entry);
  void AddPiece(std::string_view key, Box box, Loader load);

  const std::string& path() const override { return path_; }
  const Entries& entries() const override { return entries_; }
  Tensor Read(std::string_view key, std::string_view slice) const override;

 private:
  struct Piece {
    Box box;
    Loader load;
  };

  Tensor Assemble(std::string_view key, const Entry& entry, const Box& wanted) const;

  std::string path_;
  Entries entries_;
  std::multimap<std::string, Piece, std::less<>> pieces_;
};

}  // namespace tensorctl

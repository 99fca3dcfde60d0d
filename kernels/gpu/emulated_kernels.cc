#include "kernels/gpu/emulated_kernels.h"

#include <algorithm>

#include "kernels/gpu/emulated_libraries.h"
#include "kernels/gpu/emulated_memory.h"

namespace tensorctl::gpu {
namespace {

// Its members take turns.
struct HostTeam {
  unsigned size;
  void* shared = nullptr;

  template <class Visit>
  void ForEach(int count, const Visit& visit) const {
    for (unsigned rank = std::min<unsigned>(size, count); rank-- > 0;) Member{rank, size}.ForEach(count, visit);
  }
  template <class Visit>
  void Phase(int count, const Visit& visit) const {
    ForEach(count, visit);
  }
  template <class How, class Term>
  auto Fold(const How& how, int count, const Term& term) const {
    return Member().Fold(how, static_cast<int>(size), [&](int rank) {
      return Member{static_cast<unsigned>(rank), size}.Fold(how, count, term);
    });
  }

  void OnTensorCores(const TileProduct& p) const {
    const auto is_fit = [](const Tile& tile) {
      return reinterpret_cast<uintptr_t>(tile.start) % 32 == 0 && tile.stride % 4 == 0;
    };
    if (!is_fit(p.left) || !is_fit(p.right) || !is_fit(p.out) || (p.rows | p.columns | p.depth) % p.kStep != 0)
      Fail(ErrorKind::kInternal, "a tile does not suit the tensor cores");
    const auto operand = [](const float* place) { return Rounded(*place, Precision::kTensorFloat32); };
    for (int row = 0; row < p.rows; ++row) {
      for (int column = 0; column < p.columns; ++column) {
        float sum = p.accumulates ? *p.out.At(row, column) : 0;
        for (int k = 0; k < p.depth; ++k) sum += operand(p.left.At(row, k)) * operand(p.right.At(column, k));
        *p.out.At(row, column) = sum;
      }
    }
  }
};

template <class Body>
void RunOnHost(const Body& body) {
  for (int i = body.count - 1; i >= 0; --i) body(i);
}

template <HasTeams Body>
void RunOnHost(const Body& body) {
  struct alignas(32) Line {
    std::byte bytes[32];
  };
  size_t bytes = 0;
  if constexpr (SharesMemory<Body>) bytes = body.shared_bytes();
  std::vector<Line> lines(bytes / sizeof(Line) + 2);
  const std::span<std::byte> shared = std::as_writable_bytes(std::span(lines));
  for (int i = body.count - 1; i >= 0; --i) {
    std::ranges::fill(shared, kPoison);
    body(i, HostTeam{static_cast<unsigned>(body.team_size), shared.data()});
    if (std::ranges::any_of(shared.subspan(bytes), [](std::byte byte) { return byte != kPoison; }))
      Fail(ErrorKind::kInternal, "a kernel wrote past its shared memory");
  }
}

template <class Body>
bool CanLaunch(const Body& body) {
  constexpr size_t kMostArgumentBytes = 4096;
  static_assert(sizeof(Body) <= kMostArgumentBytes && std::is_trivially_copyable_v<Body>);
  if constexpr (SharesMemory<Body>) {
    if (body.shared_bytes() > kMostSharedBytes) return false;
  }
  if constexpr (HasTeams<Body>) {
    if (body.team_size < 1 || body.team_size > kLargestTeam || (body.team_size > 1 && body.team_size % kWarp != 0))
      return false;
  }
  return body.count > 0;
}

}  // namespace

void RequireValid(const Launch& launch) {
  if (!std::visit([](const auto& body) { return CanLaunch(body); }, launch))
    Fail(ErrorKind::kInternal, "a kernel was launched with threads or shared memory that no card has");
}

void Emulate(const Launch& launch) {
  std::visit([](const auto& body) { RunOnHost(body); }, launch);
}

}  // namespace tensorctl::gpu

// The CUDA back end, as the rest of the program sees it. A build without it has these functions too.
#pragma once

#include <string>
#include <vector>

#include "kernels/gpu/backend.h"

namespace tensorctl::cuda {

struct Card {
  std::string name;
  int major = 0;  // The compute capability.
  int minor = 0;
  size_t memory_bytes = 0;
};

// Something that the back end needs.
struct Component {
  std::string name;
  std::string version;  // Empty if it is missing, and then `problem` says why.
  std::string problem;
};

struct Installation {
  std::vector<Component> components;
  std::vector<Card> cards;
};

// Loads the driver and the libraries to find out.
Installation Survey();

// Refuses as unsupported, and names what is missing.
gpu::Backend& Open(int card);

// Have the libraries check a description, which they can do without a card. They throw if it is wrong.
void Vet(const gpu::Gemm& gemm);
void Vet(const gpu::Convolution& convolution);

}  // namespace tensorctl::cuda

// Finds the driver, the libraries and the cards, and hands out one card's memory and streams.
#include <map>

#include "kernels/cuda/cuda.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/stream.h"

namespace tensorctl::cuda {
namespace {

constexpr int kOldestMajor = 8;  // Ampere.

std::string CudaVersionText(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }
std::string LibraryVersionText(size_t version) {
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

std::string DriverVersion() {
  int version = 0;
  Check(cudaDriverGetVersion(&version), "asking for the driver's version");
  if (version == 0) FailUnsupported("no NVIDIA driver is installed (libcuda.so.1 cannot be loaded)");
  if (version / 1000 < CUDART_VERSION / 1000) {
    FailUnsupported("the NVIDIA driver is for CUDA {}, but this build needs one for CUDA {}", CudaVersionText(version),
                    CUDART_VERSION / 1000);
  }
  return "CUDA " + CudaVersionText(version);
}

std::string BlasVersion() { return LibraryVersionText(TENSORCTL_BLAS(cublasLtGetVersion)()); }
std::string DnnVersion() { return LibraryVersionText(TENSORCTL_DNN(cudnnGetVersion)()); }

std::vector<Card> FindCards() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess || count == 0)
    FailUnsupported("the NVIDIA driver finds no card: {}",
                    cudaGetErrorString(count == 0 && status == cudaSuccess ? cudaErrorNoDevice : status));
  std::vector<Card> cards;
  for (int i = 0; i < count; ++i) {
    cudaDeviceProp properties = {};
    Check(cudaGetDeviceProperties(&properties, i), "asking for a card's properties");
    cards.push_back({properties.name, properties.major, properties.minor, properties.totalGlobalMem});
  }
  return cards;
}

class CudaBackend : public gpu::Backend {
 public:
  explicit CudaBackend(int card) : card_(card), name_(fmt::format("cuda:{}", card)) {
    Attach();
    Check(AllowSharedMemory(), "loading our kernels");
  }

  std::string_view name() const override { return name_; }

  gpu::Allocation Allocate(size_t bytes) override {
    Attach();
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, std::max<size_t>(bytes, 1));
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();  // Clears it.
      size_t free = 0;
      size_t total = 0;
      Check(cudaMemGetInfo(&free, &total), "asking for the free memory");
      gpu::FailOutOfMemory(name_, bytes, free, total);
    }
    Check(status, "allocating memory");
    return Own(memory, cudaFree);
  }

  gpu::Allocation AllocatePinned(size_t bytes) override {
    Attach();
    void* memory = nullptr;
    Check(cudaMallocHost(&memory, std::max<size_t>(bytes, 1)), fmt::format("pinning {} bytes", bytes).c_str());
    return Own(memory, cudaFreeHost);
  }

  gpu::Algorithms AlgorithmsFor(const gpu::Gemm& gemm, gpu::Precision precision) override {
    return FindAlgorithms(static_cast<CudaStream&>(*BorrowStream()), gemm, precision);
  }
  gpu::Algorithms AlgorithmsFor(const gpu::Convolution& convolution, gpu::Precision precision) override {
    return FindAlgorithms(static_cast<CudaStream&>(*BorrowStream()), convolution, precision);
  }

 private:
  void Attach() final { Check(cudaSetDevice(card_), "choosing the card"); }
  std::unique_ptr<gpu::Stream> NewStream() override { return std::make_unique<CudaStream>(); }

  // Freeing fails only once the card is lost, which the run has reported.
  gpu::Allocation Own(void* memory, cudaError_t (*release)(void*)) const {
    return {static_cast<std::byte*>(memory), [card = card_, release](std::byte* owned) {
              if (cudaSetDevice(card) == cudaSuccess) release(owned);
            }};
  }

  int card_;
  std::string name_;
};

}  // namespace

Installation Survey() {
  Installation found;
  const auto look = [&](const char* name, FunctionRef<std::string()> version) {
    Component& component = found.components.emplace_back(Component{name});
    try {
      component.version = version();
    } catch (const Error& error) {
      component.problem = error.what();
    }
    return component.problem.empty();
  };
  look("back end", [] { return "CUDA " + CudaVersionText(CUDART_VERSION); });
  const bool has_driver = look("driver", [] { return DriverVersion(); });
  look("cuBLASLt", [] { return BlasVersion(); });
  look("cuDNN", [] { return DnnVersion(); });
  if (has_driver) look("cards", [&] { return std::to_string((found.cards = FindCards()).size()); });
  return found;
}

gpu::Backend& Open(int card) {
  // Never destroyed: at exit the driver may be gone before static objects are.
  static auto& backends = *new std::map<int, CudaBackend>();
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (backends.contains(card)) return backends.at(card);
  DriverVersion();
  const std::vector<Card> cards = FindCards();
  if (card >= std::ssize(cards))
    FailUnsupported("there is no card cuda:{}; the last is cuda:{}", card, cards.size() - 1);
  if (cards[card].major < kOldestMajor) {
    FailUnsupported("cuda:{} ({}) has compute capability {}.{}, but {}.0 or later is needed", card, cards[card].name,
                    cards[card].major, cards[card].minor, kOldestMajor);
  }
  BlasVersion();
  DnnVersion();
  return backends.try_emplace(card, card).first->second;
}

}  // namespace tensorctl::cuda

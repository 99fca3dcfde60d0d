#include "kernels/cuda/stream.h"

#include "kernels/cuda/launch.h"

namespace tensorctl::cuda {
namespace {

struct Graph : gpu::Recording {
  Owned<cudaGraphExec_t> executable;
};

}  // namespace

CudaStream::CudaStream()
    : stream_(Make("making a stream", cudaStreamCreateWithFlags, cudaStreamDestroy, cudaStreamNonBlocking)),
      blas_(Make("starting cuBLASLt", TENSORCTL_BLAS(cublasLtCreate), TENSORCTL_BLAS(cublasLtDestroy))),
      dnn_(Make("starting cuDNN", TENSORCTL_DNN(cudnnCreate), TENSORCTL_DNN(cudnnDestroy))) {
  Check(TENSORCTL_DNN(cudnnSetStream)(dnn(), get()), "starting cuDNN");
}

void CudaStream::Enqueue(const gpu::Launch& launch) { Check(StartKernel(launch, get()), "starting a kernel"); }

void CudaStream::Transfer(gpu::Direction direction, const void* from, void* to, size_t bytes) {
  const cudaMemcpyKind kind = direction == gpu::Direction::kToDevice ? cudaMemcpyHostToDevice
                              : direction == gpu::Direction::kToHost ? cudaMemcpyDeviceToHost
                                                                     : cudaMemcpyDeviceToDevice;
  Check(cudaMemcpyAsync(to, from, bytes, kind, get()), "a copy");
}

void CudaStream::Wait() { Check(cudaStreamSynchronize(get()), "the run"); }

std::unique_ptr<gpu::Recording> CudaStream::Record(FunctionRef<void()> enqueue) {
  constexpr const char* kDoing = "recording a CUDA graph";
  // Thread-local, so that other threads may allocate meanwhile.
  Check(cudaStreamBeginCapture(get(), cudaStreamCaptureModeThreadLocal), kDoing);
  std::exception_ptr fault;
  try {
    enqueue();
  } catch (...) {
    fault = std::current_exception();
  }
  cudaGraph_t captured = nullptr;
  const cudaError_t status = cudaStreamEndCapture(get(), &captured);
  const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(captured, cudaGraphDestroy);
  if (fault) std::rethrow_exception(fault);
  Check(status, kDoing);
  auto graph = std::make_unique<Graph>();
  graph->executable = Make(kDoing, cudaGraphInstantiateWithFlags, cudaGraphExecDestroy, captured, 0);
  return graph;
}

void CudaStream::Replay(const gpu::Recording& recording) {
  Check(cudaGraphLaunch(static_cast<const Graph&>(recording).executable.get(), get()), "starting a CUDA graph");
}

}  // namespace tensorctl::cuda

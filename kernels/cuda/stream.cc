#include "kernels/cuda/stream.h"

#include "kernels/cuda/launch.h"

namespace tensorctl::cuda {
namespace {

struct Graph : gpu::Recording {
  Owned<cudaGraphExec_t> executable;
};

// The runtime would otherwise remember a failure that we have dealt with.
bool Succeeded(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
  return status == cudaSuccess;
}

}  // namespace

CudaStream::CudaStream()
    : stream_(Make("making a stream", cudaStreamCreateWithFlags, cudaStreamDestroy, cudaStreamNonBlocking)) {}

cublasLtHandle_t CudaStream::blas() {
  if (!blas_) blas_ = Make("starting cuBLASLt", TENSORCTL_BLAS(cublasLtCreate), TENSORCTL_BLAS(cublasLtDestroy));
  return blas_.get();
}

cudnnHandle_t CudaStream::dnn() {
  if (dnn_) return dnn_.get();
  auto handle = Make("starting cuDNN", TENSORCTL_DNN(cudnnCreate), TENSORCTL_DNN(cudnnDestroy));
  Check(TENSORCTL_DNN(cudnnSetStream)(handle.get(), get()), "starting cuDNN");
  return (dnn_ = std::move(handle)).get();
}

void CudaStream::Enqueue(const gpu::Launch& launch) { Check(StartKernel(launch, get()), "starting a kernel"); }

void CudaStream::Transfer(gpu::Direction direction, const void* from, void* to, size_t bytes) {
  const cudaMemcpyKind kind = direction == gpu::Direction::kToDevice ? cudaMemcpyHostToDevice
                              : direction == gpu::Direction::kToHost ? cudaMemcpyDeviceToHost
                                                                     : cudaMemcpyDeviceToDevice;
  Check(cudaMemcpyAsync(to, from, bytes, kind, get()), "a copy");
}

void CudaStream::Wait() { Check(cudaStreamSynchronize(get()), "the run"); }

// Thread-local, so that other threads may allocate meanwhile.
bool CudaStream::BeginRecording() { return Succeeded(cudaStreamBeginCapture(get(), cudaStreamCaptureModeThreadLocal)); }

// A capture that was invalidated ends too, and leaves the stream fit for use.
std::unique_ptr<gpu::Recording> CudaStream::EndRecording() {
  cudaGraph_t captured = nullptr;
  if (!Succeeded(cudaStreamEndCapture(get(), &captured))) return nullptr;
  const Owned<cudaGraph_t> owner(captured, cudaGraphDestroy);
  cudaGraphExec_t executable = nullptr;
  if (!Succeeded(cudaGraphInstantiateWithFlags(&executable, captured, 0))) return nullptr;
  auto graph = std::make_unique<Graph>();
  graph->executable = {executable, cudaGraphExecDestroy};
  return graph;
}

bool CudaStream::Replay(const gpu::Recording& recording) {
  return Succeeded(cudaGraphLaunch(static_cast<const Graph&>(recording).executable.get(), get()));
}

// The first replay uploads the graph, and keeps the device busy while the second is enqueued.
double CudaStream::Time(const gpu::Recording& recording) {
  constexpr const char* kDoing = "timing an algorithm";
  const auto start = Make(kDoing, cudaEventCreateWithFlags, cudaEventDestroy, cudaEventDefault);
  const auto end = Make(kDoing, cudaEventCreateWithFlags, cudaEventDestroy, cudaEventDefault);
  if (!Replay(recording)) return INFINITY;
  Check(cudaEventRecord(start.get(), get()), kDoing);
  const bool has_run = Replay(recording);
  Check(cudaEventRecord(end.get(), get()), kDoing);
  Wait();
  float milliseconds = 0;
  Check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), kDoing);
  return has_run ? milliseconds / 1e3 : INFINITY;
}

}  // namespace tensorctl::cuda

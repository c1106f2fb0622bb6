// Planted faults. `faults NAME` makes one, and `faults NAME mended` does the same thing rightly.
#include <cublas_v2.h>
#include <cuda_pipeline.h>
#include <cufft.h>
#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cassert>
#include <csignal>
#include <cstdio>
#include <string>
#include <thread>

namespace {

template <class Body>
__global__ void run(Body body) {
  extern __shared__ int shared[];
  body(static_cast<int>(threadIdx.x), shared);
}

#define KERNEL [=] __device__([[maybe_unused]] int thread, [[maybe_unused]] volatile int* shared)

__global__ void nothing() {}

__global__ void hungry(float* data) {
  float values[100];
#pragma unroll
  for (int i = 0; i < 100; ++i) values[i] = static_cast<volatile float*>(data)[i % 64];
#pragma unroll
  for (int i = 0; i < 100; ++i) static_cast<volatile float*>(data)[i % 64] = values[99 - i];
}

int* zeros() {
  int* array = nullptr;
  cudaMalloc(&array, 64 * sizeof(int));
  cudaMemset(array, 0, 64 * sizeof(int));
  cudaDeviceSynchronize();
  return array;
}

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  return stream;
}

void expect(const int* data, int right) {
  int value = 0;
  cudaDeviceSynchronize();
  cudaMemcpy(&value, data, sizeof value, cudaMemcpyDefault);
  if (value != right) std::puts("wrong answer");
}

void addresses(const std::string& name, bool ok, int* data) {
  if (name == "bounds") run<<<1, 64>>>(KERNEL { data[thread + !ok] = 1; });
  if (name == "alignment") run<<<1, 1>>>(KERNEL { reinterpret_cast<volatile double*>(data + 1 + ok)[0] = 1; });
  if (name == "shared_bounds") run<<<1, 64, ok ? 256 : 252>>>(KERNEL { shared[thread] = 1; });
  if (name == "local_bounds")
    run<<<1, 1>>>(KERNEL {
      volatile int array[4] = {};
      array[ok ? 3 : 40] = 1;
    });
  if (name == "host_reads_device" && !ok) std::printf("%d\n", *data);
  if (name == "freed") {
    if (!ok) cudaFree(data);
    run<<<1, 1>>>(KERNEL { *data = 1; });
  }
  if (name == "pageable") {
    int* host = new int;
    if (ok) cudaMallocHost(&host, sizeof(int));
    run<<<1, 1>>>(KERNEL { *host = 1; });
  }
  if (name == "peer") {
    cudaSetDevice(1);
    if (ok) cudaDeviceEnablePeerAccess(0, 0);
    run<<<1, 1>>>(KERNEL { *data = 1; });
  }
  if (name == "copy_bounds") cudaMemcpy(data + !ok, zeros(), 256, cudaMemcpyDefault);
}

void launches(const std::string& name, bool ok, int* data) {
  if (name == "threads") nothing<<<1, dim3(32, ok ? 32 : 33)>>>();
  if (name == "grid") nothing<<<dim3(1, ok ? 65535 : 65536), 1>>>();
  if (name == "registers") hungry<<<1, ok ? 128 : 1024>>>(reinterpret_cast<float*>(data));
  if (name == "unregistered" && !ok) cudaLaunchKernel(reinterpret_cast<const void*>(zeros), 1, 1, nullptr);
  if (name == "opt_in") {
    if (ok) cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 50000);
    nothing<<<1, 1, 50000>>>();
  }
  if (name == "stream_device") {
    const cudaStream_t stream = new_stream();
    cudaSetDevice(!ok);
    nothing<<<1, 1, 0, stream>>>();
  }
  if (name == "assertion") run<<<1, 1>>>(KERNEL { assert(ok); });
  if (name == "instruction")
    run<<<1, 1>>>(KERNEL {
      if (!ok) asm volatile("pmevent 1;");
    });
  if (name == "call" && !ok) cudaDeviceReset();
}

void threads(const std::string& name, bool ok, int* data) {
  if (name == "fresh_shared") {
    run<<<1, 1, 4>>>(KERNEL {
      if (ok) *shared = 0;
      *data = *shared;
    });
  }
  if (name == "race") {
    run<<<1, 64, 256>>>(KERNEL {
      shared[thread] = 0;
      if (ok) __syncthreads();
      data[thread] = shared[0];
    });
  }
  if (name == "race_of_blocks") run<<<2, 1>>>(KERNEL { data[1 + ok * blockIdx.x] += 1; });
  if (name == "divergent_barrier") {
    run<<<1, 32>>>(KERNEL {
      if (ok || thread < 16) __syncthreads();
      data[thread] = __shfl_sync(~0U, 0, 0);
    });
  }
  if (name == "absent_lane") run<<<1, ok ? 32 : 16>>>(KERNEL { data[thread] = __shfl_sync(~0U, 0, 20); });
  if (name == "async_copy") {
    run<<<1, 1, 4>>>(KERNEL {
      __pipeline_memcpy_async(const_cast<int*>(shared), data, 4);
      __pipeline_commit();
      if (ok) __pipeline_wait_prior(0);
      *data = *shared;
    });
  }
  if (name == "block_order")
    run<<<50, 1>>>(KERNEL {
      if (!ok || blockIdx.x == 49) *data = 49 - blockIdx.x;
    });
  expect(data, 0);
}

void streams(const std::string& name, bool ok, int* data) {
  const cudaStream_t first = new_stream(), second = new_stream();
  cudaEvent_t event;
  cudaEventCreate(&event);
  if (name == "fresh_device") {
    if (!ok) cudaMalloc(&data, sizeof(int));
    expect(data, 0);
  }
  if (name == "event") {
    run<<<1, 1, 0, first>>>(KERNEL { data[0] = 7; });
    cudaEventRecord(event, first);
    if (ok) cudaStreamWaitEvent(second, event);
    run<<<1, 1, 0, second>>>(KERNEL { data[1] = data[0]; });
    expect(data + 1, 7);
  }
  if (name == "fence") {
    int* pinned = nullptr;
    cudaMallocHost(&pinned, sizeof(int));
    cudaMemcpyAsync(pinned, data, sizeof(int), cudaMemcpyDefault, first);
    if (ok) cudaStreamSynchronize(first);
    if (*pinned != 0) std::puts("wrong answer");
  }
  if (name.starts_with("capture")) {
    cudaGraph_t graph;
    cudaEventRecord(event, second);
    cudaStreamBeginCapture(first, cudaStreamCaptureModeThreadLocal);
    if (name == "capture_malloc" && !ok) cudaMalloc(&data, 4);
    if (name == "capture_fence" && !ok) cudaStreamSynchronize(first);
    if (name == "capture_event" && !ok) cudaStreamWaitEvent(first, event);
    cudaStreamEndCapture(first, &graph);
  }
}

void libraries(const std::string& name, bool ok, int* data) {
  if (name.starts_with("blas")) {
    cublasHandle_t handle;
    cublasCreate(&handle);
    const double one = 1;
    double* const a = reinterpret_cast<double*>(data);
    const int stride = ok ? 4 : name == "blas_argument" ? 3 : 20;
    cublasDsyrk(handle, CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_N, 4, 4, &one, a, stride, &one, a + 16, 4);
  }
  if (name == "fft_bounds") {
    cufftHandle plan;
    long long length = 8;
    std::size_t bytes = 0;
    cufftCreate(&plan);
    cufftMakePlanMany64(plan, 1, &length, nullptr, 1, 8, nullptr, 1, 8, CUFFT_C2C, ok ? 4 : 5, &bytes);
    cufftExecC2C(plan, reinterpret_cast<cufftComplex*>(data), reinterpret_cast<cufftComplex*>(data), CUFFT_FORWARD);
  }
}

/// The child reads what the parent has written, and may close the memory before its copy has run.
void shared_memory(bool ok) {
  int to_child[2];
  if (pipe(to_child) != 0) return;
  cudaIpcMemHandle_t handle;
  if (fork() == 0) {
    int *theirs = nullptr, *own = zeros();
    if (read(to_child[0], &handle, sizeof handle) <= 0) _exit(1);
    cudaIpcOpenMemHandle(reinterpret_cast<void**>(&theirs), handle, cudaIpcMemLazyEnablePeerAccess);
    cudaMemcpyAsync(own, theirs, sizeof(int), cudaMemcpyDefault, new_stream());
    if (!ok) cudaIpcCloseMemHandle(theirs);
    expect(own, 7);
    return;
  }
  int* const data = zeros();
  cudaIpcGetMemHandle(&handle, data);
  run<<<1, 1>>>(KERNEL { *data = 7; });
  cudaDeviceSynchronize();
  if (write(to_child[1], &handle, sizeof handle) > 0) wait(nullptr);
}

/// Two ranks add up twice, and rank 0 asks for errors meanwhile.
void two_sums() {
  ncclUniqueId id;
  ncclGetUniqueId(&id);
  const pid_t child = fork();
  const int rank = child == 0 ? 1 : 0;
  cudaSetDevice(rank);
  int* const data = zeros();
  ncclComm_t comm;
  ncclCommInitRank(&comm, 2, id, rank);
  std::thread([=] {
    for (ncclResult_t error = ncclSuccess; error == ncclSuccess; usleep(1000)) ncclCommGetAsyncError(comm, &error);
    std::puts("a peer is lost");
    std::fflush(stdout);
    kill(child, SIGKILL);
    _exit(0);
  }).detach();
  for (int round = 0; round < 2; ++round) {
    ncclAllReduce(data, data, 1, ncclInt32, ncclSum, comm, nullptr);
    cudaDeviceSynchronize();
    if (rank == 0) std::puts("summed"), std::fflush(stdout);
  }
  wait(nullptr);
  _exit(0);
}

}  // namespace

int main(int count, char** words) {
  if (words[1] == std::string("closed_early")) return shared_memory(count > 2), 0;
  if (words[1] == std::string("two_sums")) two_sums();
  if (words[1] == std::string("capability")) {
    cudaDeviceProp device;
    cudaGetDeviceProperties(&device, 0);
    std::printf("%d.%d\n", device.major, device.minor);
  }
  for (const auto plant : {addresses, launches, threads, streams, libraries}) {
    plant(words[1], count > 2, zeros());
    cudaDeviceSynchronize();
  }
}

// The CUDA runtime: the calls that nvcc writes into a program to register and launch its kernels, and those that ask
// about a kernel or a variable.
#include <cstring>
#include <unordered_map>

#include "grid.hpp"
#include "limits.hpp"
#include "module.hpp"
#include "streams.hpp"

using namespace cudasim;

namespace {

/// A source file, which is unpacked only when something of it is used.
struct Registration {
  const void* wrapper;
  std::unique_ptr<Module> unpacked{};

  Module& module() { return *(unpacked ? unpacked : unpacked = std::make_unique<Module>(wrapper)); }
};

struct Name {
  Registration* file;
  const char* symbol;
};

/// By the address of the host's stub or shadow variable. Of two files that share one, the first keeps it.
auto& names = *new std::unordered_map<const void*, Name>;

struct Configuration {
  dim3 grid, block;
  std::size_t shared_bytes;
  cudaStream_t stream;
};
thread_local std::vector<Configuration> configurations;

void register_name(void** file, const void* host, const char* symbol) {
  const std::lock_guard lock(api_mutex());
  names.try_emplace(host, Name{reinterpret_cast<Registration*>(file), symbol});
}

Program& kernel_of(const void* stub) {
  const auto found = names.find(stub);
  require(found != names.end(), cudaErrorInvalidDeviceFunction, "no kernel is registered at ", stub);
  Program* program = found->second.file->module().kernel(found->second.symbol, current_device());
  require(program != nullptr, cudaErrorSymbolNotFound, "the device code of its file lacks ", found->second.symbol);
  return *program;
}

std::string why_not_launchable(const Launch& launch, const Stream& stream) {
  const Program& program = *launch.program;
  for (int axis = 0; axis < 3; ++axis) {
    if (launch.grid[axis] - 1 >= h100::largest_grid[axis]) return text("the grid has a side of ", launch.grid[axis]);
    if (launch.block[axis] - 1 >= h100::largest_block[axis]) return text("a block has a side of ", launch.block[axis]);
  }
  if (launch.threads() > static_cast<u32>(h100::most_threads(program))) {
    return text("a block has ", launch.threads(), " threads, but with its launch bounds and ",
                program.resources.registers, " registers the limit is ", h100::most_threads(program));
  }
  if (launch.dynamic_shared_bytes > program.most_dynamic_shared_bytes) {
    return text("it asks for ", launch.dynamic_shared_bytes, " bytes of dynamic shared memory, but its limit is ",
                program.most_dynamic_shared_bytes, " (see cudaFuncAttributeMaxDynamicSharedMemorySize)");
  }
  if (stream.device != program.device) {
    return text("its stream is of device ", stream.device, ", and the current device is ", program.device);
  }
  return "";
}

}  // namespace

extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) { return reinterpret_cast<void**>(new Registration{wrapper}); }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }

void __cudaRegisterFunction(void** file, const char* stub, char*, const char* symbol, int, uint3*, uint3*, dim3*, dim3*,
                            int*) {
  register_name(file, stub, symbol);
}

void __cudaRegisterVar(void** file, char* shadow, char*, const char* symbol, int, std::size_t, int, int) {
  register_name(file, shadow, symbol);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared_bytes, cudaStream_t stream) {
  configurations.push_back({grid, block, shared_bytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared_bytes, cudaStream_t* stream) {
  const Configuration& last = configurations.back();
  *grid = last.grid, *block = last.block, *shared_bytes = last.shared_bytes, *stream = last.stream;
  configurations.pop_back();
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** kernel, const void* stub) { return *kernel = stub, cudaSuccess; }

cudaError_t __cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** values, std::size_t shared,
                               cudaStream_t on) {
  return cudaLaunchKernel(stub, grid, block, values, shared, on);
}

}  // extern "C"

/// A launch that hardware would refuse ends the process, since Kokkos does not look at the result.
cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** values, std::size_t shared,
                             cudaStream_t on) {
  return api([&] {
    Launch launch{nullptr, {grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, shared, {}};
    try {
      launch.program = &kernel_of(stub);
    } catch (const ApiError& error) {
      die("cannot launch: " + error.why);
    }
    const std::string why = why_not_launchable(launch, stream_of(on));
    if (!why.empty()) die(text("cannot launch ", launch.program->name, ": ", why));
    launch.parameters.resize(launch.program->parameter_bytes);
    for (const Parameter& parameter : launch.program->parameters) {
      std::memcpy(launch.parameters.data() + parameter.offset, *values++, parameter.bytes);
    }
    std::string name = launch.program->name;
    enqueue(stream_of(on), {"kernel", std::move(name), [launch = std::move(launch)] { run_grid(launch); }});
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* stub) {
  return api([&] {
    const Program& program = kernel_of(stub);
    *attributes = {};
    attributes->sharedSizeBytes = program.static_shared_bytes;
    attributes->localSizeBytes = program.resources.stack_bytes;
    attributes->maxThreadsPerBlock = h100::most_threads(program);
    attributes->numRegs = program.resources.registers;
    attributes->ptxVersion = attributes->binaryVersion = program.module->architecture();
    attributes->maxDynamicSharedSizeBytes = static_cast<int>(program.most_dynamic_shared_bytes);
    attributes->preferredShmemCarveout = -1;
  });
}

cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute attribute, int value) {
  return api([&] {
    Program& program = kernel_of(stub);
    if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout) return;
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize)
      die("cudaFuncSetAttribute: that one is not implemented");
    require(value >= 0 && program.static_shared_bytes + value <= h100::shared_per_block, cudaErrorInvalidValue,
            program.name, " cannot have ", value, " bytes of dynamic shared memory");
    program.most_dynamic_shared_bytes = value;
  });
}

cudaError_t cudaFuncSetCacheConfig(const void* stub, cudaFuncCache) {
  return api([&] { kernel_of(stub); });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* stub, int threads,
                                                                   std::size_t shared, unsigned) {
  return api([&] {
    require(threads > 0, cudaErrorInvalidValue, "a block has ", threads, " threads");
    *blocks = h100::resident_blocks(kernel_of(stub), threads, shared);
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* stub, int threads,
                                                          std::size_t shared) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, stub, threads, shared, 0);
}

cudaError_t cudaGetSymbolAddress(void** address, const void* shadow) {
  return api([&] {
    const auto found = names.find(shadow);
    const Allocation* variable =
        found == names.end() ? nullptr : found->second.file->module().variable(found->second.symbol, current_device());
    require(variable != nullptr, cudaErrorInvalidSymbol, "no variable is registered at ", shadow);
    *address = reinterpret_cast<void*>(variable->begin);
  });
}

cudaError_t cudaMemcpyToSymbol(const void* shadow, const void* source, std::size_t bytes, std::size_t offset,
                               cudaMemcpyKind kind) {
  void* target = nullptr;
  const cudaError_t code = cudaGetSymbolAddress(&target, shadow);
  return code != cudaSuccess ? code : cudaMemcpy(static_cast<char*>(target) + offset, source, bytes, kind);
}

cudaError_t cudaMemcpyToSymbolAsync(const void* shadow, const void* source, std::size_t bytes, std::size_t offset,
                                    cudaMemcpyKind kind, cudaStream_t stream) {
  void* target = nullptr;
  const cudaError_t code = cudaGetSymbolAddress(&target, shadow);
  return code != cudaSuccess ? code : cudaMemcpyAsync(static_cast<char*>(target) + offset, source, bytes, kind, stream);
}

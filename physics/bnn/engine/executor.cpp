#include "physics/bnn/engine/executor.hpp"

#include "physics/bnn/engine/detail/program.hpp"

namespace millrace::bnn {

struct Executor::Impl {
  Impl(Stream& stream, const Network& network, const ExecutorOptions& options)
      : path(detail::resolve(options.path)),
        classes(network.classes()),
        program(stream, detail::make_plan(network, options), options.batch, detail::kernels_of(path)) {}

  KernelPath path;
  int classes;
  detail::Program program;
};

Executor::Executor(Stream& stream, const Network& network, const ExecutorOptions& options)
    : impl_(std::make_unique<Impl>(stream, network, options)) {}
Executor::~Executor() = default;
Executor::Executor(Executor&&) noexcept = default;
Executor& Executor::operator=(Executor&&) noexcept = default;

void Executor::run(Stream& stream, const void* images, int count, float* logits) {
  impl_->program.run(stream, images, count, logits);
}

int Executor::classes() const { return impl_->classes; }

KernelPath Executor::path() const { return impl_->path; }

std::size_t executor_bytes(const Network& network, const ExecutorOptions& options) {
  const detail::Kernels kernels = detail::kernels_of(detail::resolve(options.path));
  return detail::Program::device_bytes(detail::make_plan(network, options), options.batch, kernels);
}

}  // namespace millrace::bnn

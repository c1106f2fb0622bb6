#include "physics/bnn/engine/executor.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "core/error.hpp"
#include "core/exec/buffer.hpp"
#include "core/exec/region.hpp"
#include "physics/bnn/engine/plan/kernels.hpp"

namespace millrace::bnn::detail {
namespace {

/// Lays tables end to end. Without a target it only measures them.
class TableWriter {
 public:
  TableWriter() = default;
  explicit TableWriter(const Buffer& target) : target_(target.data()), staged_(target.size()) {}

  /// Returns where the table will be on the device.
  template <class T>
  const T* add(const std::vector<T>& table) {
    const std::size_t begin = size_;
    size_ += round_up(table.size() * sizeof(T), 64);
    if (target_ == nullptr || table.empty()) return nullptr;
    std::memcpy(staged_.data() + begin, table.data(), table.size() * sizeof(T));
    return reinterpret_cast<const T*>(target_ + begin);
  }
  std::size_t size() const { return size_; }
  void upload(Stream& stream) const {
    stream.copy_bytes(target_, staged_.data(), size_);
    stream.fence();
  }

 private:
  std::byte* target_ = nullptr;
  std::vector<std::byte> staged_;
  std::size_t size_ = 0;
};

/// All of a layer but its tensors and its number of pixels.
Layer describe(const Stage& stage, TableWriter& tables) {
  Layer layer;
  layer.window_height = stage.window.height;
  layer.window_width = stage.window.width;
  layer.stride_y = stage.window.stride_y;
  layer.stride_x = stage.window.stride_x;
  layer.pad_top = stage.window.pad_top;
  layer.pad_left = stage.window.pad_left;
  layer.pad_value = stage.pad_value;
  layer.first_channel = stage.first_channel;
  layer.image_pixels = Divisor::of(static_cast<int>(stage.shape.pixels()));
  layer.width = Divisor::of(stage.shape.width);
  layer.channels = stage.shape.channels;
  layer.padded_channels = round_up(layer.channels, group_channels);

  const PackedWeights& weights = stage.weights;
  layer.planes = weights.planes;
  layer.words = weights.words;
  layer.taps = tables.add(weights.taps);
  layer.border = tables.add(weights.border);
  layer.zone_count = static_cast<int>(weights.zones.size());
  layer.zones = tables.add(weights.zones);
  layer.masked_taps = tables.add(weights.masked_taps);
  layer.spots = tables.add(weights.spots);
  layer.bit_offsets = tables.add(weights.bit_offsets);
  layer.paired_offsets = tables.add(weights.paired_offsets);
  layer.byte_offsets = tables.add(weights.byte_offsets);
  layer.plane_scales = tables.add(weights.plane_scales);
  if (weights.reals.empty()) {
    layer.weights = tables.add(weights.packed);
  } else {
    layer.weights = tables.add(weights.reals);
  }

  std::vector<StepKind> kinds;
  std::vector<float> operands;
  for (const Step& step : stage.steps) {
    kinds.push_back(step.kind);
    for (int channel = 0; channel < layer.channels; ++channel) operands.push_back(step.operand_of(channel));
    operands.resize(kinds.size() * layer.padded_channels, 1);
  }
  Epilogue& epilogue = layer.epilogue;
  epilogue.step_count = static_cast<int>(kinds.size());
  epilogue.steps = tables.add(kinds);
  epilogue.operands = tables.add(operands);
  epilogue.pool_shortcut = stage.pool_shortcut;
  epilogue.thresholds = tables.add(stage.thresholds);
  epilogue.flips = tables.add(stage.flips);
  epilogue.whole = stage.whole;
  epilogue.limits = tables.add(stage.limits);
  return layer;
}

/// Arranges the weights for the kernels and returns the size of all tables.
std::size_t arrange_tables(Plan& plan, const Kernels& kernels) {
  TableWriter tables;
  tables.add(plan.byte_values);
  for (Stage& stage : plan.stages) {
    if (stage.convolves()) kernels.arrange(stage);
    describe(stage, tables);
  }
  return tables.size();
}

/// A processor takes a batch in passes whose tensors fit its last-level cache. A GPU needs all images to be busy.
int pass_images(const Plan& plan, int batch) {
  constexpr std::size_t cached_bytes = 16 << 20;
  if (on_gpu || plan.workspace_bytes * batch <= cached_bytes) return batch;
  return static_cast<int>(std::max<std::size_t>(1, cached_bytes / plan.workspace_bytes));
}

const char* label_of(StageKind kind) {
  switch (kind) {
    case StageKind::bit_convolution:
      return "millrace::bnn::bit_convolution";
    case StageKind::byte_convolution:
      return "millrace::bnn::byte_convolution";
    case StageKind::real_convolution:
      return "millrace::bnn::real_convolution";
    case StageKind::normalize:
    case StageKind::byte_words:
      return "millrace::bnn::read_pixels";
    case StageKind::copy:
    case StageKind::count:
    case StageKind::flatten_rows:
    case StageKind::flatten_channels:
      return "millrace::bnn::elementwise";
    default:
      return "millrace::bnn::pool";
  }
}

/// Replaces `automatic`. Throws InputError if the path is not available.
KernelPath resolve(KernelPath path) {
  const std::vector<KernelPath> paths = available_kernel_paths();
  if (path == KernelPath::automatic) return paths.front();
  if (std::find(paths.begin(), paths.end(), path) != paths.end()) return path;
  std::string names = "auto";
  for (const KernelPath available : paths) names += ", " + to_string(available);
  throw InputError("the kernel path " + to_string(path) +
                   " cannot run with this build on this machine; choose one of " + names);
}

}  // namespace

Kernels kernels_of([[maybe_unused]] KernelPath available_path) {
#if MILLRACE_BACKEND_CUDA
  if (available_path == KernelPath::tensor_cores) return tensor_core_kernels();
  if (available_path == KernelPath::byte_tensor_cores) return byte_tensor_core_kernels();
#elif MILLRACE_BNN_X86
  if (available_path == KernelPath::avx512) return avx512_kernels();
  if (available_path == KernelPath::avx2) return avx2_kernels();
#endif
  return portable_kernels();
}

/// A plan on the device, bound to one set of kernels.
class Program {
 public:
  Program(Stream& stream, Plan plan, int batch, const Kernels& kernels)
      : kernels_(kernels),
        batch_(batch),
        pass_images_(pass_images(plan, batch)),
        image_bytes_(plan.tensors[images_tensor].bytes()),
        classes_(plan.tensors[logits_tensor].shape.size()),
        tables_(Buffer::device("millrace::bnn::tables", arrange_tables(plan, kernels))),
        workspace_(Buffer::device("millrace::bnn::workspace", plan.workspace_bytes * pass_images_)) {
    TableWriter tables(tables_);
    byte_values_ = tables.add(plan.byte_values);
    byte_value_rows_ = static_cast<int>(plan.byte_values.size() / 256);
    for (const Stage& stage : plan.stages) {
      double tensor_bytes = 0;
      const auto operand = [&](TensorId id) -> Operand {
        if (id == no_tensor) return {};
        const PlannedTensor& tensor = plan.tensors[id];
        const Shape& shape = tensor.shape;
        tensor_bytes += static_cast<double>(tensor.bytes()) * shape.channels / tensor.stride;
        std::byte* data = id > logits_tensor ? workspace_.data() + tensor.offset * pass_images_ : nullptr;
        return {data, tensor.element, shape.height, shape.width, shape.channels, tensor.stride, tensor.magnitude};
      };
      Layer layer = describe(stage, tables);
      layer.input = operand(stage.input);
      layer.pixel_words = layer.input.stride / (layer.input.element == Element::bit ? 64 : 8);
      layer.epilogue.shortcut = operand(stage.shortcut);
      layer.epilogue.stored = operand(stage.stored);
      layer.epilogue.bits = static_cast<std::uint64_t*>(operand(stage.bits).data);
      const Work work{2 * stage.multiply_adds, tensor_bytes,
                      stage.kind == StageKind::bit_convolution ? Arithmetic::bits : Arithmetic::float32};
      const double weight_bytes = stage.kind == StageKind::real_convolution ? 4 : 1.0 / 8;
      calls_.push_back({stage.kind, layer, stage.input == images_tensor, stage.shortcut == images_tensor,
                        stage.stored == logits_tensor, work,
                        weight_bytes * stage.multiply_adds / stage.shape.pixels()});
    }
    tables.upload(stream);
  }

  void run(Stream& stream, const void* images, int count, float* logits) const {
    if (count < 0 || count > batch_)
      throw std::invalid_argument("Executor::run: the count must be from 0 to the batch");
    for (int passes = divide_up(count, pass_images_), done = 0; passes > 0; --passes) {
      const int share = (count - done) / passes;
      run_pass(stream, static_cast<const std::byte*>(images) + done * image_bytes_, share, logits + done * classes_);
      done += share;
    }
  }

 private:
  struct Call {
    StageKind kind;
    Layer layer;
    bool reads_images;
    bool adds_images;
    bool writes_logits;
    Work per_image;
    double table_bytes;
  };

  void run_pass(Stream& stream, const std::byte* images, int count, float* logits) const {
    for (const Call& call : calls_) {
      Layer layer = call.layer;
      layer.pixels = count * layer.image_pixels.value;
      if (call.reads_images) layer.input.data = const_cast<std::byte*>(images);
      if (call.adds_images) layer.epilogue.shortcut.data = const_cast<std::byte*>(images);
      if (call.writes_logits) layer.epilogue.stored.data = logits;
      Work work = call.per_image;
      work.operations *= count;
      work.bytes = work.bytes * count + call.table_bytes;
      const char* label = label_of(call.kind);
      const Region region(label, stream, work);
      launch(stream, call, layer, label);
    }
  }

  void launch(Stream& stream, const Call& call, const Layer& layer, const char* label) const {
    switch (call.kind) {
      case StageKind::bit_convolution:
        return kernels_.bits(label, stream, layer);
      case StageKind::byte_convolution:
        return kernels_.bytes(label, stream, layer);
      case StageKind::real_convolution:
        return (layer.planes == 1 ? kernels_.reals : kernels_.quads)(label, stream, layer);
      case StageKind::normalize:
        return normalize(label, stream, layer, byte_values_, byte_value_rows_);
      case StageKind::byte_words:
        return kernels_.byte_words(label, stream, layer);
      case StageKind::bit_pool:
        return pool_bits(label, stream, layer);
      default:
        return kernels_.numbers(label, stream, layer, call.kind);
    }
  }

  Kernels kernels_;
  int batch_;
  int pass_images_;
  std::size_t image_bytes_;
  std::int64_t classes_;
  Buffer tables_;
  Buffer workspace_;
  const float* byte_values_ = nullptr;
  int byte_value_rows_ = 0;
  std::vector<Call> calls_;
};

}  // namespace millrace::bnn::detail

namespace millrace::bnn {

const std::vector<std::string>& kernel_path_names() {
  static const std::vector<std::string> names{"auto",   "portable",     "avx2",
                                              "avx512", "tensor_cores", "byte_tensor_cores"};
  return names;
}

const std::string& to_string(KernelPath path) { return kernel_path_names().at(static_cast<std::size_t>(path)); }

std::vector<KernelPath> available_kernel_paths() {
  std::vector<KernelPath> paths;
#if MILLRACE_BACKEND_CUDA
  paths = detail::tensor_core_paths();
#elif MILLRACE_BNN_X86
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vpopcntdq")) {
    paths.push_back(KernelPath::avx512);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) paths.push_back(KernelPath::avx2);
#endif
  paths.push_back(KernelPath::portable);
  return paths;
}

Executor::Executor(Stream& stream, const Network& network, const ExecutorOptions& options)
    : Executor(stream, network, options, detail::kernels_of(detail::resolve(options.path))) {}

Executor::Executor(Stream& stream, const Network& network, const ExecutorOptions& options,
                   const detail::Kernels& kernels)
    : path_(detail::resolve(options.path)),
      classes_(network.classes()),
      program_(std::make_unique<detail::Program>(stream, detail::make_plan(network, options), options.batch, kernels)) {
}

Executor::~Executor() = default;
Executor::Executor(Executor&&) noexcept = default;
Executor& Executor::operator=(Executor&&) noexcept = default;

void Executor::run(Stream& stream, const void* images, int count, float* logits) {
  program_->run(stream, images, count, logits);
}

std::size_t executor_bytes(const Network& network, const ExecutorOptions& options) {
  const detail::Kernels kernels = detail::kernels_of(detail::resolve(options.path));
  detail::Plan plan = detail::make_plan(network, options);
  return detail::arrange_tables(plan, kernels) + plan.workspace_bytes * detail::pass_images(plan, options.batch);
}

}  // namespace millrace::bnn

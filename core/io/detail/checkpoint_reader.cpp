#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "core/error.hpp"
#include "core/io/detail/checkpoint_file.hpp"
#include "core/io/detail/hdf5_attributes.hpp"
#include "core/io/detail/hdf5_dataset.hpp"
#include "core/io/detail/hdf5_file.hpp"

namespace millrace::detail {
namespace {

namespace fs = std::filesystem;
using hdf5::Dataset;
using hdf5::Handle;

constexpr const char* reading = "read the checkpoint";
constexpr std::int64_t verified_at_once = 1 << 18;  // Elements.

CheckpointHeader read_header(hid_t file, const std::string& app) {
  hdf5::require_format(file, "checkpoint", checkpoint_format_version);
  const auto owner = hdf5::required_attribute<std::string>(file, "app");
  if (!app.empty() && owner != app) {
    throw StorageFault(fmt::format("it was written by {}, not by {}", owner, app));
  }
  if (const auto shards = hdf5::required_attribute<std::int64_t>(file, "shard_count"); shards != 1) {
    throw StorageFault(fmt::format("it is one of {} shards, which this version of Millrace cannot join", shards));
  }
  const auto read_text = [&](const char* name) {
    const auto bytes = Dataset::open(file, name).read_all<char>(largest_checkpoint_settings);
    return std::string(bytes.begin(), bytes.end());
  };
  return {.app = owner,
          .millrace_version = hdf5::required_attribute<std::string>(file, "millrace_version"),
          .run_id = hdf5::required_attribute<std::string>(file, "run_id"),
          .settings = read_text("settings"),
          .values = hdf5::read_attributes(Handle(H5Gopen2(file, "values", H5P_DEFAULT)).id()),
          .provenance = H5Lexists(file, "provenance", H5P_DEFAULT) != 0 ? read_text("provenance") : ""};
}

CheckpointField describe_field(hid_t group, const std::string& name, std::uint64_t file_size) {
  const Dataset dataset = Dataset::open(group, name);
  const Shape shape = hdf5::read_integers(dataset.id(), "global_shape");
  const auto room = static_cast<std::int64_t>(file_size / element_size(dataset.type()));
  if (dataset.shape() != (shape.empty() ? Shape{1} : shape) || element_count(shape) > room) {
    throw StorageFault(fmt::format(R"(it is corrupt (it does not hold all of "{}", {}))", name,
                                   describe_array(dataset.type(), shape)));
  }
  return {.name = name, .type = dataset.type(), .shape = shape};
}

}  // namespace

bool is_checkpoint(const fs::path& path) {
  try {
    hdf5::File file(path, hdf5::File::Mode::read, H5F_LIBVER_V110);
    std::optional<AttributeValue> format;
    file.run([&] { format = hdf5::read_attribute(file.id(), "millrace_format"); });
    return format == AttributeValue(std::string("checkpoint"));
  } catch (const StorageFault&) {
    return false;
  }
}

struct CheckpointReader::Impl {
  explicit Impl(fs::path name) : path(std::move(name)), file(path, hdf5::File::Mode::read, H5F_LIBVER_V110) {}

  template <class Action>
  void run(const Action& action) {
    hdf5::reporting<InputError>(reading, path, [&] { file.run(action); });
  }

  template <class T>
  [[nodiscard]] T value(const std::string& name) const {
    return hdf5::reporting<InputError>(reading, path, [&] {
      const auto found = std::ranges::find(header.values, name, &Attribute::name);
      if (found == header.values.end() || !std::holds_alternative<T>(found->value)) {
        throw StorageFault(fmt::format(R"(it lacks the value "{}")", name));
      }
      return std::get<T>(found->value);
    });
  }

  /// The last one stays open, so that a chunk which two slabs share is read once.
  const Dataset& dataset(const std::string& name) {
    if (!open_dataset || open_name != name) {
      open_dataset = Dataset::open(group.id(), name);
      open_name = name;
    }
    return *open_dataset;
  }

  fs::path path;
  hdf5::File file;
  Handle group;
  CheckpointHeader header;
  std::vector<CheckpointField> fields;
  std::string open_name;
  std::optional<Dataset> open_dataset;
};

CheckpointReader::CheckpointReader(const fs::path& path, const std::string& app)
    : impl_(hdf5::reporting<InputError>(reading, path, [&] { return std::make_unique<Impl>(path); })) {
  impl_->run([&] {
    impl_->header = read_header(impl_->file.id(), app);
    impl_->group = Handle(H5Gopen2(impl_->file.id(), "fields", H5P_DEFAULT));
    for (const std::string& name : hdf5::member_names(impl_->group.id())) {
      impl_->fields.push_back(describe_field(impl_->group.id(), name, impl_->file.size()));
    }
  });
}

CheckpointReader::CheckpointReader(CheckpointReader&&) noexcept = default;
CheckpointReader& CheckpointReader::operator=(CheckpointReader&&) noexcept = default;
CheckpointReader::~CheckpointReader() = default;

const CheckpointHeader& CheckpointReader::header() const { return impl_->header; }
const std::vector<CheckpointField>& CheckpointReader::fields() const { return impl_->fields; }

std::int64_t CheckpointReader::integer(const std::string& name) const { return impl_->value<std::int64_t>(name); }
double CheckpointReader::real(const std::string& name) const { return impl_->value<double>(name); }
std::string CheckpointReader::text(const std::string& name) const { return impl_->value<std::string>(name); }

void CheckpointReader::verify() const {
  std::vector<std::byte> scratch;
  for (const CheckpointField& field : fields()) {
    if (element_count(field.shape) == 0) continue;
    const std::int64_t rows = row_count(field.shape);
    const std::int64_t row_size = element_count(field.shape) / rows;
    const std::int64_t rows_at_once = std::clamp<std::int64_t>(verified_at_once / row_size, 1, rows);
    scratch.resize(static_cast<std::size_t>(rows_at_once * row_size) * element_size(field.type));
    for (std::int64_t row = 0; row < rows; row += rows_at_once) {
      read(field, {row, std::min(rows_at_once, rows - row)}, scratch.data());
    }
  }
}

void CheckpointReader::require(const CheckpointField& field) const {
  hdf5::reporting<InputError>("restart from the checkpoint", impl_->path, [&] {
    const auto stored = std::ranges::find(fields(), field.name, &CheckpointField::name);
    if (stored == fields().end()) throw StorageFault(fmt::format(R"(it lacks the field "{}")", field.name));
    if (stored->shape != field.shape || !convertible(stored->type, field.type)) {
      throw StorageFault(fmt::format(R"(its field "{}" is {}, but this run needs {})", field.name,
                                     describe_array(stored->type, stored->shape),
                                     describe_array(field.type, field.shape)));
    }
  });
}

void CheckpointReader::read(const CheckpointField& field, Slab slab, void* data) const {
  require(field);
  const Shape count = slab_shape(field.shape, slab, field.name);
  impl_->run([&] { impl_->dataset(field.name).read({slab.begin}, count, field.type, data); });
}

}  // namespace millrace::detail

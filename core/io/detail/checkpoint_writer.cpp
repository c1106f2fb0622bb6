#include <map>
#include <optional>
#include <stdexcept>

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

constexpr const char* writing = "write the checkpoint";
constexpr std::int64_t chunk_bytes = 256 << 10;
constexpr std::size_t largest_value = 60'000;  // HDF5 stores larger attributes without a checksum.

Dataset create_with_checksums(hid_t group, const std::string& name, ElementType type, Shape shape) {
  if (shape.empty()) shape = {1};  // Only chunks have checksums, and a scalar cannot have chunks.
  if (element_count(shape) == 0) return Dataset::create(group, name, {.type = type, .shape = shape});
  const Shape chunk = contiguous_chunks(shape, chunk_bytes / static_cast<std::int64_t>(element_size(type)));
  return Dataset::create(group, name, {.type = type, .shape = shape, .chunk = chunk, .checksums = true});
}

Handle create_group(hid_t file, const char* name) {
  const Handle creation = hdf5::ordered_creation(H5P_GROUP_CREATE);
  // Keeps all attributes in the group's header, under its checksum.
  hdf5::checked(H5Pset_attr_phase_change(creation.id(), 65535, 0));
  return Handle(H5Gcreate2(file, name, H5P_DEFAULT, creation.id(), H5P_DEFAULT));
}

std::size_t size_of(const AttributeValue& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return text->size();
  if (const auto* list = std::get_if<std::vector<double>>(&value)) return list->size() * sizeof(double);
  return sizeof(double);
}

void write_header(hid_t file, const CheckpointHeader& header) {
  if (std::ssize(header.settings) > largest_checkpoint_settings) throw StorageFault("the settings exceed 64 MiB");
  for (const Attribute& value : header.values) {
    if (size_of(value.value) > largest_value) throw StorageFault("\"" + value.name + "\" exceeds 60,000 bytes");
  }
  hdf5::stamp_format(file, "checkpoint", checkpoint_format_version);
  hdf5::write_attributes(file, {{"app", header.app},
                                {"millrace_version", header.millrace_version},
                                {"run_id", header.run_id},
                                {"shard_count", std::int64_t{1}},
                                {"shard_index", std::int64_t{0}}});
  const auto write_text = [&](const char* name, const std::string& text) {
    const Dataset bytes = create_with_checksums(file, name, ElementType::byte, {std::ssize(text)});
    bytes.write({}, bytes.shape(), ElementType::byte, text.data());
  };
  write_text("settings", header.settings);
  if (!header.provenance.empty()) write_text("provenance", header.provenance);
  hdf5::write_attributes(create_group(file, "values").id(), header.values);
}

struct Field {
  Shape shape;
  Coverage written{};
  std::optional<Dataset> dataset{};  // Open only while it is being written, for the sake of its chunk cache.
};

}  // namespace

fs::path previous_checkpoint(const fs::path& path) {
  // It lies beside the file itself, not beside a link to it.
  std::error_code error;
  if (!fs::is_symlink(path, error)) return previous_file_of(path);
  return hdf5::reporting<InputError>("use the checkpoint", path, [&] { return previous_file_of(resolve_file(path)); });
}

struct CheckpointWriter::Impl {
  explicit Impl(fs::path name)
      : path(std::move(name)), file(path, hdf5::File::Mode::create_keeping_previous, H5F_LIBVER_V110) {}

  fs::path path;
  hdf5::File file;
  Handle group;
  std::map<std::string, Field> fields;
};

CheckpointWriter::CheckpointWriter(const fs::path& path, const CheckpointHeader& header,
                                   const std::vector<CheckpointField>& fields) {
  hdf5::reporting<RunError>(writing, path, [&] {
    impl_ = std::make_unique<Impl>(path);
    impl_->file.run([&] {
      write_header(impl_->file.id(), header);
      impl_->group = create_group(impl_->file.id(), "fields");
      for (const CheckpointField& field : fields) {
        const Dataset dataset = create_with_checksums(impl_->group.id(), field.name, field.type, field.shape);
        hdf5::write_integers(dataset.id(), "global_shape", H5T_STD_I64LE, field.shape);
        hdf5::write_integers(dataset.id(), "offset", H5T_STD_I64LE, Shape(field.shape.size(), 0));
        impl_->fields.emplace(field.name, Field{field.shape});
      }
    });
  });
}

CheckpointWriter::CheckpointWriter(CheckpointWriter&&) noexcept = default;
CheckpointWriter& CheckpointWriter::operator=(CheckpointWriter&&) noexcept = default;
CheckpointWriter::~CheckpointWriter() = default;

void CheckpointWriter::write(const std::string& field, Slab slab, const void* data) {
  if (!impl_ || !impl_->fields.contains(field)) {
    throw std::invalid_argument("no checkpoint with a field \"" + field + "\" is being written");
  }
  Field& target = impl_->fields.at(field);
  const Shape count = slab_shape(target.shape, slab, field);
  hdf5::reporting<RunError>(writing, impl_->path, [&] {
    impl_->file.run([&] {
      if (!target.dataset) target.dataset = Dataset::open(impl_->group.id(), field);
      target.dataset->write({slab.begin}, count, target.dataset->type(), data);
      target.written.add(slab);
      if (target.written.covers(target.shape)) target.dataset.reset();
    });
  });
}

void CheckpointWriter::commit() {
  if (!impl_) throw std::logic_error("a checkpoint can be committed only once");
  const std::unique_ptr<Impl> finished = std::move(impl_);
  hdf5::reporting<RunError>(writing, finished->path, [&] {
    finished->file.run([&] {
      for (const auto& [name, field] : finished->fields) {
        if (!field.written.covers(field.shape)) throw std::logic_error("a checkpoint lacks part of \"" + name + "\"");
      }
      finished->file.commit();
    });
  });
}

}  // namespace millrace::detail

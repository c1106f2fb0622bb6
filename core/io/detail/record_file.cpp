#include "core/io/detail/record_file.hpp"

#include <algorithm>
#include <map>
#include <stdexcept>

#include "core/error.hpp"
#include "core/io/detail/hdf5_attributes.hpp"
#include "core/io/detail/hdf5_dataset.hpp"
#include "core/io/detail/hdf5_file.hpp"
#include "core/io/detail/netcdf_layout.hpp"

namespace millrace::detail {
namespace {

namespace fs = std::filesystem;
using hdf5::Dataset;
using Mode = hdf5::File::Mode;

constexpr const char* format_name = "output";
constexpr H5F_libver_t hdf5_format = H5F_LIBVER_V18;  // Every netCDF-4 library reads it.
constexpr std::int64_t converted_at_once = 1 << 16;   // Elements; they stay in cache until they are written.

struct Variable {
  Dataset dataset;
  Shape shape;  // Without time.
  bool per_record;
  Coverage written{};
};

RecordContents read_contents(const hdf5::File& file) {
  hdf5::require_format(file.id(), format_name, record_format_version);
  const auto most_records = static_cast<std::int64_t>(file.size() / sizeof(std::int64_t));
  return {.run_id = hdf5::required_attribute<std::string>(file.id(), "millrace_run_id"),
          .steps = Dataset::open(file.id(), "step").read_all<std::int64_t>(most_records),
          .attributes = hdf5::read_attributes(file.id())};
}

}  // namespace

struct RecordFile::Impl {
  Impl(fs::path name, Mode mode, RecordLayout wanted)
      : path(std::move(name)), layout(std::move(wanted)), file(path, mode, hdf5_format) {}

  template <class Action>
  void change(const Action& action) {
    hdf5::reporting<RunError>("write the output file", path, [&] { file.run(action); });
  }

  [[nodiscard]] std::int64_t records() const { return std::ssize(contents.steps); }

  void open_variables(bool constants_written) {
    for (const char* name : {"time", "step"})
      variables.emplace(name, Variable{Dataset::open(file.id(), name), {}, true});
    for (const RecordVariable& declared : layout.variables) {
      Variable variable{Dataset::open(file.id(), declared.name), shape_in(layout, declared), declared.per_record};
      if (constants_written && !variable.per_record) variable.written.add({0, row_count(variable.shape)});
      variables.emplace(declared.name, std::move(variable));
    }
  }

  void write_as_stored(Variable& variable, Slab slab, const void* data) const {
    Shape start;
    Shape count = variable.shape;
    if (!count.empty()) {
      start = {slab.begin};
      count.front() = slab.count;
    }
    if (variable.per_record) {
      variable.dataset.set_length(records() + 1);
      start.insert(start.begin(), records());
      count.insert(count.begin(), 1);
    }
    variable.dataset.write(start, count, variable.dataset.type(), data);
  }

  /// Converts here because HDF5 would copy the data once more and test every number for overflow.
  template <class Stored, class Given>
  void write_converted(Variable& variable, Slab slab, const Given* data) const {
    const std::int64_t row_size = element_count(variable.shape) / row_count(variable.shape);
    const std::int64_t rows_at_once = std::clamp<std::int64_t>(converted_at_once / row_size, 1, slab.count);
    std::vector<Stored> converted(static_cast<std::size_t>(rows_at_once * row_size));
    for (std::int64_t done = 0; done < slab.count; done += rows_at_once) {
      const std::int64_t rows = std::min(rows_at_once, slab.count - done);
      std::transform(data + done * row_size, data + (done + rows) * row_size, converted.begin(),
                     [](Given value) { return static_cast<Stored>(value); });
      write_as_stored(variable, {slab.begin + done, rows}, converted.data());
    }
  }

  void require_whole_records() const {
    for (const auto& [name, variable] : variables) {
      if (variable.per_record ? !variable.written.empty() : !variable.written.covers(variable.shape)) {
        throw std::logic_error("cannot commit an output file while \"" + name + "\" is unfinished");
      }
    }
  }

  fs::path path;
  RecordLayout layout;
  RecordContents contents;
  hdf5::File file;
  std::map<std::string, Variable> variables;  // With time and step. After the file, so as to be closed before it.
};

RecordFile::RecordFile(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
RecordFile::RecordFile(RecordFile&&) noexcept = default;
RecordFile& RecordFile::operator=(RecordFile&&) noexcept = default;
RecordFile::~RecordFile() = default;

RecordFile RecordFile::create(const fs::path& path, const RecordLayout& layout, const std::string& run_id) {
  auto impl = hdf5::reporting<InputError>("create the output file", path,
                                          [&] { return std::make_unique<Impl>(path, Mode::create, layout); });
  impl->contents.run_id = run_id;
  impl->change([&] {
    const hid_t file = impl->file.id();
    // cfchecker refuses a later version, and accepts the 64-bit counters that 1.9 made official.
    hdf5::write_attributes(file, {{"Conventions", "CF-1.8"}, {"millrace_run_id", run_id}});
    hdf5::stamp_format(file, format_name, record_format_version);
    hdf5::write_attributes(file, layout.attributes);
    define_netcdf_layout(file, layout);
    impl->open_variables(false);
  });
  return RecordFile(std::move(impl));
}

RecordFile RecordFile::reopen(const fs::path& path, const RecordLayout& layout) {
  return hdf5::reporting<InputError>("continue the output file", path, [&] {
    auto impl = std::make_unique<Impl>(path, Mode::append, layout);
    impl->file.run([&] {
      impl->contents = read_contents(impl->file);
      verify_netcdf_layout(impl->file.id(), layout, impl->records());
      impl->open_variables(true);
    });
    return RecordFile(std::move(impl));
  });
}

RecordContents RecordFile::inspect(const fs::path& path) {
  return hdf5::reporting<InputError>("read the output file", path, [&] {
    const bool interrupted = file_exists(journal_of(resolve_file(path)));
    hdf5::File file(path, interrupted ? Mode::append : Mode::read, hdf5_format);
    RecordContents contents;
    file.run([&] { contents = read_contents(file); });
    return contents;
  });
}

const RecordContents& RecordFile::contents() const { return impl_->contents; }

void RecordFile::keep_through(std::int64_t step) {
  commit();
  std::vector<std::int64_t>& steps = impl_->contents.steps;
  const auto first_dropped = std::ranges::find_if(steps, [&](std::int64_t other) { return other > step; });
  if (first_dropped == steps.end()) return;
  steps.erase(first_dropped, steps.end());
  impl_->change([&] {
    for (auto& [name, variable] : impl_->variables) {
      if (variable.per_record) variable.dataset.set_length(impl_->records());
    }
    impl_->file.commit(true);
    // New records in the freed space would lie below the committed end, and so be held in memory and journaled.
    impl_->variables.clear();
    impl_->file.reopen();
    impl_->open_variables(true);
  });
}

void RecordFile::set_attributes(const Attributes& attributes) {
  impl_->change([&] { hdf5::write_attributes(impl_->file.id(), attributes); });
}

void RecordFile::write(const std::string& variable, Slab slab, ElementType type, const void* data) {
  impl_->change([&] {
    const auto found = impl_->variables.find(variable);
    if (found == impl_->variables.end() || !convertible(type, found->second.dataset.type())) {
      throw std::invalid_argument("the output file has no variable \"" + variable + "\" of that type");
    }
    Variable& target = found->second;
    if (element_count(slab_shape(target.shape, slab, variable)) == 0) return;
    if (type == target.dataset.type()) {
      impl_->write_as_stored(target, slab, data);
    } else if (type == ElementType::float64) {
      impl_->write_converted<float>(target, slab, static_cast<const double*>(data));
    } else {
      impl_->write_converted<double>(target, slab, static_cast<const float*>(data));
    }
    target.written.add(slab);
  });
}

void RecordFile::end_record(std::int64_t step, double time) {
  write("step", {0, 1}, ElementType::int64, &step);
  write("time", {0, 1}, ElementType::float64, &time);
  for (const auto& [name, variable] : impl_->variables) {
    if (variable.per_record && !variable.written.covers(variable.shape)) {
      throw std::logic_error("a record was ended without all of \"" + name + "\"");
    }
  }
  for (auto& [name, variable] : impl_->variables) {
    if (variable.per_record) variable.written = {};
  }
  impl_->contents.steps.push_back(step);
}

void RecordFile::commit() {
  impl_->change([&] {
    impl_->require_whole_records();
    impl_->file.commit();
  });
}

}  // namespace millrace::detail

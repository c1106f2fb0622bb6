#include "core/io/detail/hdf5_file.hpp"

#include <fmt/format.h>

#include "core/io/detail/hdf5_attributes.hpp"
#include "core/io/detail/hdf5_driver.hpp"

namespace millrace::detail::hdf5 {

File::File(const std::filesystem::path& path, Mode mode, H5F_libver_t format) : storage_(path, mode), format_(format) {
  run([&] {
    if (mode == Mode::read || mode == Mode::append) {
      open(mode == Mode::read ? H5F_ACC_RDONLY : H5F_ACC_RDWR);
    } else {
      file_ = Handle(H5Fcreate("millrace", H5F_ACC_TRUNC, ordered_creation(H5P_FILE_CREATE).id(), access().id()));
    }
  });
}

Handle File::access() {
  Handle properties = access_through(storage_);
  checked(H5Pset_libver_bounds(properties.id(), format_, format_));
  return properties;
}

void File::open(unsigned flags) {
  if (storage_.size() == 0) throw StorageFault("it is empty");
  file_ = Handle(H5Fopen("millrace", flags, access().id()));
  storage_.set_committed_size(allocated_size(id()));
}

void File::commit(bool shrinking) {
  run([&] {
    checked(H5Fflush(id(), H5F_SCOPE_LOCAL));
    storage_.resize(allocated_size(id()));
    storage_.commit(shrinking);
  });
}

void File::reopen() {
  run([&] {
    file_ = Handle();
    storage_.roll_back();
    open(H5F_ACC_RDWR);
  });
}

void stamp_format(hid_t file, const std::string& format, std::int64_t version) {
  write_attributes(file, {{"millrace_format", format}, {"millrace_format_version", version}});
}

void require_format(hid_t file, const std::string& format, std::int64_t newest) {
  if (read_attribute(file, "millrace_format") != AttributeValue(format)) {
    throw StorageFault(fmt::format("it is not a Millrace {} file", format));
  }
  const auto version = required_attribute<std::int64_t>(file, "millrace_format_version");
  if (version > newest) {
    throw StorageFault(fmt::format("it has format version {}, from a newer Millrace; this one reads up to version {}",
                                   version, newest));
  }
}

}  // namespace millrace::detail::hdf5

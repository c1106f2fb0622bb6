#include "core/driver/detail/snapshot.hpp"

#include <algorithm>

#include "core/driver/detail/run_store.hpp"
#include "core/exec/detail/strided_array.hpp"

namespace millrace::detail {
namespace {

constexpr int restore_tag = 0;

StridedArray strided(const StoredField& field) {
  StridedArray array;
  array.data = static_cast<std::byte*>(field.array.data);
  array.element_bytes = field.element_bytes();
  array.rank = field.shape.size();
  for (std::size_t axis = 0; axis < array.rank; ++axis) {
    array.extents.at(axis) = field.array.extents[axis];
    array.strides.at(axis) = field.array.strides[axis] * static_cast<std::int64_t>(field.element_bytes());
  }
  return array;
}

void send_parts(const Communicator& comm, const Snapshot::Entry& entry, const SlabData& whole) {
  extract_part(entry.parts[0], whole, entry.own_bytes(whole.slab).data());
  std::vector<std::byte> packed;
  Requests requests;
  for (int rank = 1; rank < comm.size(); ++rank) {
    const Part& part = entry.parts[static_cast<std::size_t>(rank)];
    packed.resize(entry.bytes_of(part, whole.slab));
    if (packed.empty()) continue;
    extract_part(part, whole, packed.data());
    comm.send(packed, rank, restore_tag, requests);
    requests.wait("a rank to take its part of the checkpoint");
  }
}

bool lacks(const Communicator& comm, const CheckpointReader* checkpoint, const StoredField& field) {
  const bool absent =
      checkpoint != nullptr && std::ranges::count(checkpoint->fields(), field.info.name, &CheckpointField::name) == 0;
  return comm.all_reduce(absent ? 1 : 0, ReduceOp::max, "the fields of the checkpoint") != 0;
}

void read_parts(const Communicator& comm, const CheckpointReader* checkpoint, const Snapshot::Entry& entry) {
  const StoredField& field = *entry.field;
  std::vector<std::byte> whole;
  Requests requests;
  for (const Slab slab : entry.slabs) {
    comm.on_root(
        [&] {
          whole.resize(entry.bytes_of(slab));
          checkpoint->read(checkpoint_field(field), slab, whole.data());
        },
        "rank 0 to read the checkpoint");
    if (comm.rank() == 0) {
      send_parts(comm, entry, {field.shape, field.element_bytes(), slab, whole.data()});
    } else if (!entry.own_bytes(slab).empty()) {
      comm.receive(entry.own_bytes(slab), 0, restore_tag, requests);
      requests.wait("its part of the checkpoint");
    }
  }
}

}  // namespace

std::size_t Snapshot::Entry::bytes_of(const Part& part, Slab slab) const {
  return static_cast<std::size_t>(part.rows_in(slab).count * part.row_size()) * field->element_bytes();
}

std::span<std::byte> Snapshot::Entry::own_bytes(Slab slab) const {
  return {packed.data() + bytes_of(field->part, {0, slab.begin}), bytes_of(field->part, slab)};
}

Snapshot::Snapshot(const Communicator& comm, const std::vector<const StoredField*>& fields) {
  for (const StoredField* field : fields) {
    Entry entry{field,
                Buffer::pinned("millrace::driver::snapshot", field->bytes()),
                plan_slabs(field->shape, field->element_bytes(), slab_bytes),
                {}};
    global_bytes_ += static_cast<double>(entry.bytes_of({0, field->shape[0]}));
    for (const auto& numbers : comm.gather(encode(field->part), 0, "the parts of a field")) {
      entry.parts.push_back(decode_part(numbers));
    }
    entries_.push_back(std::move(entry));
  }
}

void Snapshot::capture(Stream& compute, Stream& copy) {
  const auto copy_packed = [&](bool diagnostic) {
    for (const Entry& entry : entries_) {
      const StoredField& field = *entry.field;
      if (field.is_packed() && field.info.diagnostic == diagnostic && field.bytes() > 0) {
        copy.copy_bytes(entry.packed.data(), field.array.data, field.bytes());
      }
    }
  };
  // Kernels can address pinned memory, so one pass packs a field and brings it to the host.
  for (const Entry& entry : entries_) {
    if (entry.field->is_packed()) continue;
    const StridedArray source = strided(*entry.field);
    copy_strided(compute, source.packed_at(entry.packed.data()), source);
  }
  compute.record(computed_);
  copy.wait(computed_);
  copy_packed(false);
  copy.record(changing_fields_copied_);
  compute.wait(changing_fields_copied_);
  copy_packed(true);
  copy.record(captured_);
}

void Snapshot::restore(const Communicator& comm, const CheckpointReader* checkpoint, Stream& compute,
                       const IsOptional& is_optional, bool skips_optional) {
  for (const Entry& entry : entries_) {
    if (is_optional && is_optional(entry.field->info.name) &&
        (skips_optional || lacks(comm, checkpoint, *entry.field))) {
      continue;
    }
    read_parts(comm, checkpoint, entry);
    const StoredField& field = *entry.field;
    if (!field.is_packed()) {
      const StridedArray target = strided(field);
      copy_strided(compute, target, target.packed_at(entry.packed.data()));
    } else if (field.bytes() > 0) {
      compute.copy_bytes(field.array.data, entry.packed.data(), field.bytes());
    }
  }
  compute.fence();
}

}  // namespace millrace::detail

#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "core/comm/communicator.hpp"
#include "core/exec/buffer.hpp"
#include "core/exec/stream.hpp"
#include "core/io/detail/checkpoint_file.hpp"
#include "core/state/detail/stored_field.hpp"

namespace millrace::detail {

/// Bounds the memory that rank 0 needs for other ranks' data.
inline constexpr std::size_t slab_bytes = std::size_t{4} << 20;

/// Whether a checkpoint may lack the field of that name. None may if it is empty.
using IsOptional = std::function<bool(const std::string&)>;

/// This rank's parts of some fields, packed in pinned memory.
class Snapshot {
 public:
  struct Entry {
    const StoredField* field;
    Buffer packed;
    std::vector<Slab> slabs;
    std::vector<Part> parts;  ///< Of every rank; on rank 0 only.

    /// This rank's entries within a slab.
    [[nodiscard]] std::span<std::byte> own_bytes(Slab slab) const;
    [[nodiscard]] std::size_t bytes_of(const Part& part, Slab slab) const;
    [[nodiscard]] std::size_t bytes_of(Slab slab) const { return bytes_of(whole_part(field->shape), slab); }
  };

  /// Collective.
  Snapshot(const Communicator& comm, const std::vector<const StoredField*>& fields);

  /// Enqueues the copying of what the work on `compute` so far leaves in the fields. Later work there waits only for
  /// the fields that a step may change.
  void capture(Stream& compute, Stream& copy);
  [[nodiscard]] const Event& captured() const { return captured_; }

  /// Collective. Fills the fields from a checkpoint, which only rank 0 passes, and waits.
  void restore(const Communicator& comm, const CheckpointReader* checkpoint, Stream& compute,
               const IsOptional& is_optional, bool skips_optional = false);

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  /// Of all ranks together.
  [[nodiscard]] double global_bytes() const { return global_bytes_; }

 private:
  std::vector<Entry> entries_;
  double global_bytes_ = 0;
  Event computed_;
  Event changing_fields_copied_;
  Event captured_;
};

}  // namespace millrace::detail

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/config/config.hpp"
#include "core/io/line_reader.hpp"
#include "physics/potential/structures/frame.hpp"

// Extended XYZ. xyz_reader.cpp cuts a file into frames and a comment into pairs; xyz_frame.cpp says what they mean.

namespace millrace::potential::detail {

inline constexpr std::int64_t most_atoms_in_frame = 20'000'000;

/// The names of the labels in a file, in any letter case. Empty means the usual one: energy, forces or force, virial,
/// stress.
struct LabelKeys {
  std::string energy{}, forces{}, virial{}, stress{};
  /// How to read a stress of six numbers: "ase", "vasp", or "none", which refuses it.
  std::string stress_order = "none";
  /// Whether a frame that contradicts itself is refused. A restart keeps what its run took at the start.
  bool cross_checks = true;
};

/// Marks a frame whose labels a model has made.
inline constexpr std::string_view model_labels_mark = "labels=model ";
bool has_model_labels(const Frame& frame);

/// Declares data.energy_key, data.forces_key, data.virial_key, data.stress_key and data.stress_order.
void describe_label_keys(Schema& schema);
LabelKeys label_keys(const Config& config);

/// A frame that has been cut from its file, so that any thread or rank can parse it.
struct FrameText {
  std::string lines;  ///< All after the atom count, each ended by LF.
  std::int64_t atoms = 0, number = 0, line = 0;
  std::int64_t first_atom = 0;  ///< Of a part of a frame, which has the comment too.
};

/// A small frame stays whole.
inline constexpr std::int64_t fewest_atoms_in_part = 16384;

/// Cuts an extended XYZ file, plain or compressed, into frames. A file without any is refused.
class XyzReader {
 public:
  explicit XyzReader(const std::filesystem::path& path) : lines_(path) {}

  /// Returns the first of up to so many `parts` of the next frame. The others go to `hand` one by one, or are dropped.
  std::optional<FrameText> next(int parts = 1, const std::function<void(int part, const FrameText&)>& hand = {});

 private:
  std::optional<std::int64_t> next_atom_count();
  void read_lines(FrameText& text, std::int64_t first_atom, std::int64_t end_atom);

  internal::LineReader lines_;
  std::int64_t frames_ = 0, previous_atoms_ = 0, previous_line_ = 0;
};

/// Throws InputError, with frame and line, for anything malformed, not finite or overlapping. Absent labels are no
/// error. A frame with a Lattice and no pbc is periodic; one without a Lattice is open.
Frame parse_frame(const FrameText& text, const std::string& file, const LabelKeys& keys);

/// Refuses a file if `keys` names a label that none of its frames has.
void require_named_labels(const std::string& file, const LabelKeys& keys, bool energies, bool forces, bool virials);

/// A whole file, without the cells of other columns. Also makes that check.
std::vector<Frame> read_frames(const std::filesystem::path& path, const LabelKeys& keys = {});

/// What dynamics needs besides a Frame.
struct Kinematics {
  std::vector<double> masses;       ///< amu; the standard ones unless the file has its own.
  std::vector<double> velocities;   ///< Å/fs, like the positions; or empty.
  std::vector<std::uint8_t> fixed;  ///< Like the positions, 1 where an atom must not move; or empty.
  bool masses_given = false;
  bool wants_velocities = true;  ///< Set before parsing. Otherwise the file's are skipped.
  bool wants_only_vel = false;   ///< Likewise. GPUMD knows them by no other name.
};

/// Like parse_frame, but it reads masses, velocities and fixed atoms in place of the labels.
Frame parse_moving_frame(const FrameText& text, const std::string& file, bool cross_checks, Kinematics& motion);

/// The key=value pairs on the second line of an extended XYZ frame. It refers to the line, which must outlive it.
/// Failures are InputErrors that name no file.
class XyzComment {
 public:
  struct Pair {
    std::string_view key;
    std::string_view value;  ///< Without its quotes.
    std::string_view text;   ///< The whole pair.
  };

  explicit XyzComment(std::string_view line);

  [[nodiscard]] const std::vector<Pair>& pairs() const { return pairs_; }

  /// Letter case counts only between keys that differ in nothing else.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view key) const;
  /// The items of a value, between blanks, brackets and commas. Empty if there is no such key.
  [[nodiscard]] std::vector<std::string_view> items(std::string_view key) const;
  /// Those items as numbers, of which there must be `count` or `other_count`.
  [[nodiscard]] std::vector<double> numbers(std::string_view key, std::size_t count, std::size_t other_count = 0) const;

 private:
  std::vector<Pair> pairs_;
};

/// A further property, with `width` numbers for each atom.
struct XyzColumn {
  std::string name;
  int width;
  std::span<const double> values;
  bool rounded = false;  ///< To eight decimals.
};

/// Appends a frame and the labels that it has as extended XYZ. Numbers read back exactly.
void append_xyz(std::string& text, const Frame& frame, std::span<const XyzColumn> columns = {});

/// For a frame that comes in pieces: its first two lines, of which `columns` begin with the positions and need no
/// values; and numbers of an atom's line.
void append_xyz_head(std::string& text, const Frame& frame, std::int64_t atoms, std::span<const XyzColumn> columns,
                     std::span<const OtherColumns::Heading> others);
void append_xyz_numbers(std::string& text, std::span<const double> values, bool rounded);

}  // namespace millrace::potential::detail

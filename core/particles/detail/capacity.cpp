#include "core/particles/detail/capacity.hpp"

#include "core/error.hpp"
#include "core/particles/primitives.hpp"
#include "core/text.hpp"

namespace millrace::internal {

void Capacity::fit(Stream& stream, double radius, const std::function<void()>& enqueue) {
  if (is_fitting_) return enqueue();
  do {
    fill(stream, demand_.reserve(1), 1, Demand{});
    is_fitting_ = true;
    try {
      enqueue();
    } catch (...) {
      is_fitting_ = false;
      throw;
    }
    is_fitting_ = false;
    found_ = fetch(stream, demand_.data());
    grow(radius);
  } while (found_.unmet != 0);
}

void Capacity::grow(double radius) {
  if (found_.fullest_bin > most_in_a_bin) {
    throw RunError(concat(found_.fullest_bin, " particles lie in a cube of side ", found_.bin_side, "; the limit is ",
                          most_in_a_bin));
  }
  require_few_sites(found_.sites);
  if (found_.neighbors > most_neighbors) {
    throw RunError(
        concat("a particle has ", found_.neighbors, " neighbours within ", radius, "; the limit is ", most_neighbors));
  }
  if (found_.sites > sites_) sites_ = static_cast<int>(found_.sites + found_.sites / 32);
  if (found_.bins > bins_) bins_ = found_.bins + found_.bins / 16;
  if (found_.neighbors >= rows_) rows_ = found_.neighbors + found_.neighbors / 8 + 2;
}

void require_few_sites(std::int64_t sites) {
  if (sites <= most_sites) return;
  throw RunError(concat("a rank would hold ", sites, " particles and ghosts; the limit is ", most_sites));
}

}  // namespace millrace::internal

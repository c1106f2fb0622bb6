// libFuzzer's entry to the readers of pictures, arrays, labels and lists. Any outcome but pixels or a refusal is a
// fault.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "physics/bnn/images/array_images.hpp"
#include "physics/bnn/images/catalog.hpp"
#include "physics/bnn/images/decode.hpp"
#include "physics/bnn/images/labels.hpp"

namespace {

using namespace millrace::bnn::detail;

constexpr int most_entries = 64;

std::string file_in_memory(std::string_view bytes) {
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) std::abort();
  return "/proc/self/fd/" + std::to_string(file);
}

template <class Action>
void attempt(const Action& action) {
  try {
    action();
  } catch (const millrace::InputError&) {
    return;
  } catch (const ImageFault&) {
    return;
  }
}

template <class Reader>
void read_some(const Reader& reader) {
  for (int entry = 0; entry < most_entries && reader->next(); ++entry) {
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  const millrace::bnn::Shape shape{3, 4, size % 2 == 0 ? 1 : 3};
  std::vector<float> pixels(shape.size());
  if (starts_like_picture(bytes)) {
    attempt([&] {
      Preparation(shape, {}, false).apply(decode_picture(bytes, true), reinterpret_cast<std::uint8_t*>(pixels.data()));
    });
    return 0;
  }
  const std::string file = file_in_memory(bytes);
  attempt([&] {
    ArrayImages images(file, shape, std::nullopt);
    const Preparation preparation(shape, {}, images.floats());
    const ImageTarget target{&preparation, reinterpret_cast<std::byte*>(pixels.data())};
    images.load(images.count() - 1, 1, {&target, 1}, [](int, const auto& body) { body(0); });
  });
  attempt([&] { read_some(open_labels(file)); });
  attempt([&] { read_some(open_list(file, file)); });
  return 0;
}

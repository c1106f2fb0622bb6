#include "core/driver/detail/result_path.hpp"

#include <string>
#include <system_error>
#include <vector>

#include "core/driver/detail/targets.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace millrace::detail {

std::filesystem::path claim_result(const Config& config, std::string_view key, Claims& claims) {
  if (!config.has(key)) return {};
  if (is_stream(config.path(key))) return config.path(key);
  const NamedFile output{std::string(key), file_setting(config, key)};
  std::vector<NamedFile> others = files_of_verb(config);
  std::erase_if(others, [&](const NamedFile& other) { return other.role == key; });
  require_distinct({output}, others);
  require_writable(output);
  claims.add(output.path);  // First, since another run may finish the file until then.
  std::error_code unknown_size;
  if (is_present(output.path) && std::filesystem::file_size(output.path, unknown_size) > 0 &&
      !config.boolean("overwrite")) {
    throw InputError(concat(output.path.string(), " exists; set overwrite=true to replace it"));
  }
  return output.path;
}

std::filesystem::path claim_text_output(const Config& config, std::string_view key, Claims& claims) {
  if (!config.has(key)) return {};
  if (config.path(key) == "/dev/stdout" || is_stream(config.path(key))) return config.path(key);
  if (const auto extension = file_setting(config, key).extension(); extension == ".gz" || extension == ".xz") {
    config.reject(key, "it is written as plain text or numbers, not compressed; leave out that extension");
  }
  return claim_result(config, key, claims);
}

}  // namespace millrace::detail

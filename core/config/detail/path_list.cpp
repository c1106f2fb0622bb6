#include "core/config/detail/path_list.hpp"

#include <optional>
#include <utility>

#include "core/config/detail/words.hpp"

namespace millrace::detail {
namespace {

constexpr const char* path_list_unit = "paths";

std::vector<std::string> split_after_each(std::string_view text, char ending) {
  std::vector<std::string> parts;
  for (std::size_t end = text.find(ending); end != std::string_view::npos; end = text.find(ending)) {
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  return parts;
}

}  // namespace

Key declare_path_list(Schema& schema, std::string name, std::string doc) {
  return schema.text(std::move(name), std::nullopt, std::move(doc)).unit(path_list_unit);
}

std::vector<std::filesystem::path> path_list(const Config& config, std::string_view key) {
  const std::vector<std::string> paths = unpack_paths(config.text(key));
  return {paths.begin(), paths.end()};
}

bool is_path_list(const KeySpec& key) { return key.type == KeyType::text && key.unit == path_list_unit; }

std::vector<std::string> unpack_paths(std::string_view packed) { return split_after_each(packed, '\0'); }

std::vector<std::string> listed_paths(const Words& words) {
  if (words.list) return words.items;
  const std::string& word = words.items.front();
  if (!word.starts_with('[') || !word.ends_with(']')) return words.items;
  std::vector<std::string> paths = split_after_each(word.substr(1, word.size() - 2) + ',', ',');
  for (std::string& path : paths) path = std::string(trim(path));
  if (paths.back().empty()) paths.pop_back();
  return paths;
}

}  // namespace millrace::detail

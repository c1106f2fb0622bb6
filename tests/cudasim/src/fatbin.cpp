#include "fatbin.hpp"

#include <elf.h>

#include <cstring>

#include "api.hpp"

// The library is on every Debian system, and its header is not.
extern "C" std::size_t ZSTD_decompress(void* target, std::size_t capacity, const void* source, std::size_t bytes);

namespace cudasim {
namespace {

struct Wrapper {
  u32 magic, version;
  const char* contents;
};

struct Header {
  u32 magic;
  u16 version, header_bytes;
  u64 bytes;
};

struct Entry {
  enum Kind : u16 { ptx = 1, cubin = 2 } kind;
  u16 version;
  u32 header_bytes;
  u64 bytes;
  u32 packed_bytes, unused[2], architecture, name[2];
  u64 flags, reserved, unpacked_bytes;
};

template <class T>
T read(const char* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

std::string contents(const char* at) {
  const auto entry = read<Entry>(at);
  if (entry.packed_bytes == 0) return {at + entry.header_bytes, entry.bytes};
  std::string unpacked(entry.unpacked_bytes, '\0');
  if (ZSTD_decompress(unpacked.data(), unpacked.size(), at + entry.header_bytes, entry.packed_bytes) !=
      unpacked.size()) {
    die("a fat binary is packed with something other than zstd; leave nvcc's --compress-mode at its default");
  }
  return unpacked;
}

/// The section .nv.info is a list of (format, attribute, size, value); the values wanted are (symbol, number).
void read_resources(const std::string& cubin, FatBinary& binary) {
  constexpr u8 sized_format = 4, stack_attribute = 0x12, registers_attribute = 0x2f;
  const char* const file = cubin.data();
  const auto header = read<Elf64_Ehdr>(file);
  const auto section = [&](u32 index) { return read<Elf64_Shdr>(file + header.e_shoff + index * sizeof(Elf64_Shdr)); };
  for (u32 index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr info = section(index);
    if (std::strcmp(file + section(header.e_shstrndx).sh_offset + info.sh_name, ".nv.info") != 0) continue;
    const Elf64_Shdr symbols = section(info.sh_link);
    for (const char* at = file + info.sh_offset; at < file + info.sh_offset + info.sh_size;) {
      const bool sized = at[0] == sized_format;
      if (sized && (at[1] == stack_attribute || at[1] == registers_attribute)) {
        const auto symbol = read<Elf64_Sym>(file + symbols.sh_offset + read<u32>(at + 4) * sizeof(Elf64_Sym));
        Resources& resources = binary.resources[file + section(symbols.sh_link).sh_offset + symbol.st_name];
        (at[1] == stack_attribute ? resources.stack_bytes : resources.registers) = read<s32>(at + 8);
      }
      at += 4 + (sized ? read<u16>(at + 2) : 0);
    }
  }
}

}  // namespace

FatBinary unpack_fat_binary(const void* wrapper) {
  const char* const start = static_cast<const Wrapper*>(wrapper)->contents;
  const auto header = read<Header>(start);
  if (header.magic != 0xba55ed50) die("a fat binary is in an unknown format");
  const char* newest[3] = {};
  for (const char* at = start + header.header_bytes; at < start + header.header_bytes + header.bytes;) {
    const auto entry = read<Entry>(at);
    if ((entry.kind == Entry::ptx || entry.kind == Entry::cubin) &&
        std::cmp_less_equal(entry.architecture, options().capability)) {
      const char*& best = newest[entry.kind];
      if (best == nullptr || read<Entry>(best).architecture < entry.architecture) best = at;
    }
    at += entry.header_bytes + entry.bytes;
  }
  require(newest[Entry::ptx] != nullptr || newest[Entry::cubin] != nullptr, cudaErrorNoKernelImageForDevice,
          "the program has no code for sm_", options().capability, " or older");
  if (newest[Entry::ptx] == nullptr || newest[Entry::cubin] == nullptr) {
    die("a fat binary lacks PTX or machine code; compile with -arch=sm_90 or the like, and without -rdc");
  }
  FatBinary binary;
  binary.ptx = contents(newest[Entry::ptx]);
  binary.ptx.resize(std::min(binary.ptx.size(), binary.ptx.find('\0')));  // It is padded.
  binary.architecture = static_cast<int>(read<Entry>(newest[Entry::ptx]).architecture);
  read_resources(contents(newest[Entry::cubin]), binary);
  return binary;
}

}  // namespace cudasim

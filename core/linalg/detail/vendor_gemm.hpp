#pragma once

#include <memory>

#include "core/linalg/gemm.hpp"

namespace millrace::detail {

/// The back end's BLAS. Products are checked and not empty.
class VendorGemm {
 public:
  explicit VendorGemm(Stream& stream);
  ~VendorGemm();
  VendorGemm(const VendorGemm&) = delete;
  VendorGemm& operator=(const VendorGemm&) = delete;

  void multiply(const Product<float>& product);
  void multiply(const Product<double>& product);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace::detail

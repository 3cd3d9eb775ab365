#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "kernels/record.h"

namespace hotrail::fuzz {

inline void Assert(bool condition, const char* description) {
  if (condition) return;
  std::fprintf(stderr, "Assertion failed: %s\n", description);
  std::abort();
}

// Appends a record header and the datagram. An `address_type` of 0 means that the record has no receipt.
inline void AppendRecord(std::vector<uint8_t>& batch, const uint8_t* data, size_t size, uint8_t address_type) {
  const size_t offset = batch.size();
  batch.resize(offset + record::kHeaderBytes, static_cast<uint8_t>(size * 37));
  batch[offset] = size >> 8;
  batch[offset + 1] = size & 255;
  batch[offset + record::kAddressTypeOffset] = address_type;
  batch.insert(batch.end(), data, data + size);
}

}  // namespace hotrail::fuzz

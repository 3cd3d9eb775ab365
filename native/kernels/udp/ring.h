#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "kernels/record.h"

namespace hotrail::udp {

struct Datagram {
  uint8_t header[record::kHeaderBytes];
  std::span<const uint8_t> bytes;
};

// A bounded queue of records for the event loop, in blocks of one batch each. Blocks are allocated on demand, so a
// reader with no backlog reuses two blocks that stay in the CPU cache. Single producer, single consumer.
class Ring {
 public:
  struct PopResult {
    size_t length;
    bool has_more;
  };

  struct Counts {
    uint64_t received = 0;
    uint64_t overflows = 0;
  };

  explicit Ring(size_t bytes) : max_blocks_((bytes + record::kBatchBytes - 1) / record::kBatchBytes) {}

  // Drops and counts the datagrams that do not fit. Returns true if the reader was idle and must be notified.
  bool Push(std::span<const Datagram> datagrams);
  PopResult Pop(std::span<uint8_t, record::kBatchBytes> batch);
  Counts counts() const;

 private:
  struct Block {
    size_t used_bytes;
    uint8_t bytes[record::kBatchBytes];
  };

  Block* GetWritableBlock(size_t size);

  const size_t max_blocks_;
  mutable std::mutex mutex_;
  std::deque<std::unique_ptr<Block>> blocks_;
  std::vector<std::unique_ptr<Block>> free_blocks_;
  Counts counts_;
  bool is_reader_idle_ = true;
};

}  // namespace hotrail::udp

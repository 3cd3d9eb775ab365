#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

namespace hotrail::lwes {

// Recycles the fixed-size blocks of a selector's queues.
class BlockPool {
 public:
  using Block = std::unique_ptr<uint8_t[]>;
  static constexpr size_t kBlockBytes = 16 * 1024;

  Block Acquire();
  void Release(Block block);

 private:
  static constexpr size_t kMaxFreeBlocks = 64;
  std::vector<Block> free_blocks_;
};

// The queued events of one selection. Memory use is the event bytes, plus 4 bytes per event and less than two blocks.
class EventQueue {
 public:
  // `separator_length` is 1 if the byte `separator` follows each event, otherwise 0. `pool` must outlive the queue.
  EventQueue(size_t separator_length, uint8_t separator, BlockPool& pool)
      : separator_length_(separator_length), separator_(separator), pool_(pool) {}
  EventQueue(EventQueue&&) = default;

  size_t count() const { return sizes_.size(); }
  size_t byte_length() const { return sizes_.empty() ? 0 : stored_bytes_ - separator_length_; }

  void Append(const uint8_t* event, size_t size);
  // Both throw std::out_of_range if `count` exceeds count(). TakeEvents() also throws if `target` is too small.
  size_t MeasureEvents(size_t count) const;
  void TakeEvents(size_t count, std::span<uint8_t> target);

 private:
  static constexpr size_t kBlockBytes = BlockPool::kBlockBytes;

  void WriteBytes(const uint8_t* source, size_t size);
  // Removes `size` bytes, and copies them to `target` unless it is null.
  void ReadBytes(uint8_t* target, size_t size);

  const size_t separator_length_;
  const uint8_t separator_;
  BlockPool& pool_;
  std::deque<BlockPool::Block> blocks_;
  size_t read_offset_ = 0;             // In the first block.
  size_t write_offset_ = kBlockBytes;  // In the last block.
  size_t stored_bytes_ = 0;
  std::deque<uint32_t> sizes_;  // Separators included.
};

}  // namespace hotrail::lwes

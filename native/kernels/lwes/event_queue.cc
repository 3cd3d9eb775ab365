#include "kernels/lwes/event_queue.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <stdexcept>

#include "kernels/errors.h"

namespace hotrail::lwes {

BlockPool::Block BlockPool::Acquire() {
  if (free_blocks_.empty()) return Block(new uint8_t[kBlockBytes]);
  Block block = std::move(free_blocks_.back());
  free_blocks_.pop_back();
  return block;
}

void BlockPool::Release(Block block) {
  if (free_blocks_.size() < kMaxFreeBlocks) free_blocks_.push_back(std::move(block));
}

void EventQueue::Append(const uint8_t* event, size_t size) {
  if (size + separator_length_ <= kBlockBytes - write_offset_ && !blocks_.empty()) {
    uint8_t* const target = blocks_.back().get() + write_offset_;
    std::memcpy(target, event, size);
    if (separator_length_) target[size] = separator_;
    write_offset_ += size + separator_length_;
  } else {
    WriteBytes(event, size);
    WriteBytes(&separator_, separator_length_);
  }
  stored_bytes_ += size + separator_length_;
  sizes_.push_back(size + separator_length_);
}

size_t EventQueue::MeasureEvents(size_t count) const {
  if (count > sizes_.size()) throw std::out_of_range(DescribeAboveMax("count", count, sizes_.size()));
  return count ? std::accumulate(sizes_.begin(), sizes_.begin() + count, size_t{0}) - separator_length_ : 0;
}

void EventQueue::TakeEvents(size_t count, std::span<uint8_t> target) {
  if (count == 0) return;
  const size_t size = MeasureEvents(count);
  if (size > target.size()) throw std::out_of_range(DescribeBelowMin("target.length - offset", target.size(), size));
  ReadBytes(target.data(), size);
  ReadBytes(nullptr, separator_length_);
  stored_bytes_ -= size + separator_length_;
  sizes_.erase(sizes_.begin(), sizes_.begin() + count);
}

void EventQueue::WriteBytes(const uint8_t* source, size_t size) {
  while (size > 0) {
    if (write_offset_ == kBlockBytes) {
      blocks_.push_back(pool_.Acquire());
      write_offset_ = 0;
    }
    const size_t length = std::min(size, kBlockBytes - write_offset_);
    std::memcpy(blocks_.back().get() + write_offset_, source, length);
    write_offset_ += length;
    source += length;
    size -= length;
  }
}

void EventQueue::ReadBytes(uint8_t* target, size_t size) {
  while (size > 0) {
    const size_t length = std::min(size, kBlockBytes - read_offset_);
    if (target) target = std::copy_n(blocks_.front().get() + read_offset_, length, target);
    read_offset_ += length;
    size -= length;
    if (read_offset_ == kBlockBytes) {
      pool_.Release(std::move(blocks_.front()));
      blocks_.pop_front();
      read_offset_ = 0;
    }
  }
}

}  // namespace hotrail::lwes

#include "kernels/udp/ring.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

namespace hotrail::udp {

Ring::Block* Ring::GetWritableBlock(size_t size) {
  if (!blocks_.empty() && blocks_.back()->used_bytes + size <= record::kBatchBytes) return blocks_.back().get();
  if (blocks_.size() >= max_blocks_) return nullptr;
  if (free_blocks_.empty()) {
    Block* const block = new (std::nothrow) Block;
    if (!block) return nullptr;
    blocks_.emplace_back(block);
  } else {
    blocks_.push_back(std::move(free_blocks_.back()));
    free_blocks_.pop_back();
  }
  blocks_.back()->used_bytes = 0;
  return blocks_.back().get();
}

bool Ring::Push(std::span<const Datagram> datagrams) {
  const std::lock_guard lock(mutex_);
  counts_.received += datagrams.size();
  for (const Datagram& datagram : datagrams) {
    const size_t size = sizeof datagram.header + datagram.bytes.size();
    Block* const block = GetWritableBlock(size);
    if (!block) {
      counts_.overflows++;
      continue;
    }
    uint8_t* const cursor = block->bytes + block->used_bytes;
    std::memcpy(cursor, datagram.header, sizeof datagram.header);
    std::ranges::copy(datagram.bytes, cursor + sizeof datagram.header);
    block->used_bytes += size;
  }
  return std::exchange(is_reader_idle_, false);
}

Ring::PopResult Ring::Pop(std::span<uint8_t, record::kBatchBytes> batch) {
  constexpr size_t kMaxFreeBlocks = 8;
  std::unique_lock lock(mutex_);
  is_reader_idle_ = blocks_.size() <= 1;
  if (blocks_.empty()) return {0, false};
  std::unique_ptr<Block> block = std::move(blocks_.front());
  blocks_.pop_front();
  const PopResult result{block->used_bytes, !is_reader_idle_};

  // The copy runs without the lock, because the socket buffer fills while the receiver thread is blocked.
  lock.unlock();
  std::memcpy(batch.data(), block->bytes, block->used_bytes);
  lock.lock();
  if (free_blocks_.size() < kMaxFreeBlocks) free_blocks_.push_back(std::move(block));
  lock.unlock();
  return result;
}

Ring::Counts Ring::counts() const {
  const std::lock_guard lock(mutex_);
  return counts_;
}

}  // namespace hotrail::udp

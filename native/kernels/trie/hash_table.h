#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <random>
#include <utility>
#include <vector>

#include "kernels/trie/table_allocator.h"

#ifndef __SIZEOF_INT128__
#include <intrin.h>
#endif

namespace hotrail::trie {

static_assert(std::endian::native == std::endian::little);

// Random per process, to prevent hash flooding.
inline const std::array<uint64_t, 2> kSeeds = [] {
  std::random_device device;
  std::uniform_int_distribution<uint64_t> distribution;
  return std::array{distribution(device), distribution(device)};
}();

inline constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

inline uint64_t FoldedMultiply(uint64_t a, uint64_t b) {
  a ^= kSeeds[0];
  b ^= kSeeds[1];
#ifdef __SIZEOF_INT128__
  const auto product = static_cast<unsigned __int128>(a) * b;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
#else
  return (a * b) ^ __umulh(a, b);
#endif
}

inline uint64_t HashPair(uint64_t a, uint64_t b) { return FoldedMultiply(a, b) * kGoldenRatio; }

inline uint64_t LoadWord(const char* bytes) {
  uint64_t word;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// An open-addressing hash table with linear probing, indexed by the high bits of the hash. `Slot{}` must be a free
// slot. Methods that may move slots take `get_hash`, which returns the hash of a slot.
template <typename Slot>
class HashTable {
 public:
  size_t count() const { return count_; }
  size_t bytes() const { return slots_.size() * sizeof(Slot) + filter_bits_.size() * sizeof(uint64_t); }

  // A Bloom filter with one hash function: false for most absent hashes. It is much smaller than the table, so it stays
  // in the CPU cache.
  bool MayContain(uint64_t hash) const {
    return filter_bits_[GetFilterIndex(hash) / 64] >> GetFilterIndex(hash) % 64 & 1;
  }
  void Prefetch(uint64_t hash) const { trie::Prefetch(slots_.data() + (hash >> shift_)); }

  // Returns the first slot that satisfies `is_match`, or a free slot. Valid until the next Insert or Erase.
  template <typename Predicate>
  const Slot& Find(uint64_t hash, Predicate is_match) const {
    size_t index = hash >> shift_;
    while (!is_match(slots_[index]) && !slots_[index].IsFree()) index = (index + 1) & mask_;
    return slots_[index];
  }

  Slot& GetMutable(const Slot& slot) { return slots_[&slot - slots_.data()]; }

  // The key must not be in the table.
  void Insert(const Slot& slot, auto get_hash) {
    // Most lookups are misses, so the load factor is at most 1/4 for a small table, and 5/8 for a large one.
    const size_t limit = slots_.size() <= kMaxSparseSlots ? slots_.size() / 4 : slots_.size() / 8 * 5;
    if (count_ >= limit) Resize(slots_.size() * 2, get_hash);
    InsertSlot(slot, get_hash(slot));
    ++count_;
  }

  // Backward-shift deletion, which leaves no tombstones to lengthen probe sequences.
  void Erase(const Slot& slot, auto get_hash) {
    size_t gap = &slot - slots_.data();
    for (size_t index = (gap + 1) & mask_; !slots_[index].IsFree(); index = (index + 1) & mask_) {
      if (((index - (get_hash(slots_[index]) >> shift_)) & mask_) < ((index - gap) & mask_)) continue;
      slots_[gap] = slots_[index];
      gap = index;
    }
    slots_[gap] = Slot{};
    if (--count_ * 16 < slots_.size() && slots_.size() > kMinSlots) {
      Resize(slots_.size() / 2, get_hash);
    } else if (++stale_bit_count_ > slots_.size()) {
      RebuildFilter(get_hash);
    }
  }

 private:
  static constexpr size_t kMinSlots = 16;
  // The filter has 2 ** kFilterShift bits per slot.
  static constexpr int kFilterShift = 2;
  static constexpr size_t kMaxSparseSlots = 1 << 17;

  size_t GetFilterIndex(uint64_t hash) const { return hash >> (shift_ - kFilterShift); }
  void SetFilterBit(uint64_t hash) {
    filter_bits_[GetFilterIndex(hash) / 64] |= uint64_t{1} << GetFilterIndex(hash) % 64;
  }

  void RebuildFilter(auto get_hash) {
    std::ranges::fill(filter_bits_, 0);
    stale_bit_count_ = 0;
    for (const Slot& slot : slots_) {
      if (!slot.IsFree()) SetFilterBit(get_hash(slot));
    }
  }

  void InsertSlot(const Slot& slot, uint64_t hash) {
    SetFilterBit(hash);
    GetMutable(Find(hash, [](const Slot&) { return false; })) = slot;
  }

  void Resize(size_t size, auto get_hash) {
    Table<uint64_t> filter_bits((size << kFilterShift) / 64);
    const auto old_slots = std::exchange(slots_, Table<Slot>(size));
    filter_bits_ = std::move(filter_bits);
    stale_bit_count_ = 0;
    mask_ = size - 1;
    shift_ = std::countl_zero(uint64_t{mask_});
    for (const Slot& slot : old_slots) {
      if (!slot.IsFree()) InsertSlot(slot, get_hash(slot));
    }
  }

  Table<Slot> slots_ = Table<Slot>(kMinSlots);
  Table<uint64_t> filter_bits_ = Table<uint64_t>((kMinSlots << kFilterShift) / 64);
  // Several keys may share a filter bit, so Erase does not clear it.
  size_t stale_bit_count_ = 0;
  size_t mask_ = kMinSlots - 1;
  int shift_ = std::countl_zero(uint64_t{kMinSlots - 1});
  size_t count_ = 0;
};

}  // namespace hotrail::trie

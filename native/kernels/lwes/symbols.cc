#include "kernels/lwes/symbols.h"

#include <random>

#include "kernels/lwes/text.h"

namespace hotrail::lwes {

SymbolTable::SymbolTable() {
  std::random_device random;
  for (uint64_t& seed : seed_) seed = uint64_t{random()} << 32 | random();
  Clear();
}

void SymbolTable::Clear() {
  constexpr size_t kInitialSlotCount = 1024;
  epoch_++;
  pinned_count_ = 0;
  symbols_.clear();
  slots_.assign(kInitialSlotCount, kEmpty);
  mask_ = kInitialSlotCount - 1;
  pool_.assign(kWriteSlack, 0);
  for (const char* key : {"ReceiptTime", "SenderIP", "SenderPort"}) Intern(key);
}

uint64_t SymbolTable::HashTail(Text text, uint64_t hash) const {
  uint64_t words[2];
  for (size_t offset = sizeof words; offset < text.size; offset += sizeof words) {
    std::memcpy(words, text.data + std::min(offset, text.size - sizeof words), sizeof words);
    hash = Mix(words[0] ^ hash, words[1] ^ seed_[1]);
  }
  return hash;
}

uint32_t SymbolTable::Insert(Text text, const uint64_t (&head)[2], uint32_t hash) {
  const std::string_view bytes(reinterpret_cast<const char*>(text.data), text.size);
  std::string normalized;
  if (!IsAscii(text)) ConvertToUtf8(text, false, normalized);
  const uint32_t id = normalized.empty() || normalized == bytes ? symbols_.size() : Intern(normalized);

  const size_t text_offset = pool_.size() - kWriteSlack;
  pool_.resize(text_offset);
  pool_.append(bytes).append(6 * text.size + 2 + kWriteSlack, 0);
  char* const json = &pool_[text_offset + text.size];
  const size_t json_size = WriteQuoted(json, text, false, text.data + text.size) - json;
  pool_.resize(text_offset + text.size + json_size + kWriteSlack);

  symbols_.push_back({.head = {head[0], head[1]},
                      .last_event_sequence = 0,
                      .position = 0,
                      .size = static_cast<uint32_t>(text.size),
                      .text_offset = static_cast<uint32_t>(text_offset),
                      .json_size = static_cast<uint32_t>(json_size),
                      .hash = hash,
                      .id = id});
  // The load factor stays at most 1/8, because a second probe costs a branch misprediction.
  if (8 * symbols_.size() > slots_.size()) {
    slots_.assign(2 * slots_.size(), kEmpty);
    mask_ = slots_.size() - 1;
    for (uint32_t index = 0; index + 1 < symbols_.size(); index++) InsertSlot(index);
  }
  InsertSlot(symbols_.size() - 1);
  return id;
}

void SymbolTable::InsertSlot(uint32_t index) {
  size_t slot = symbols_[index].hash & mask_;
  while (slots_[slot] != kEmpty) slot = (slot + 1) & mask_;
  slots_[slot] = index;
}

}  // namespace hotrail::lwes

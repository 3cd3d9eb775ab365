#include "kernels/frames.h"

#include <cstring>

namespace hotrail::frames {
namespace {

constexpr uint8_t kMagic[] = {0xff, 0x48};
constexpr uint8_t kVersion = 1;

constexpr size_t kVersionOffset = 2;
constexpr size_t kSourceLengthOffset = 3;
constexpr size_t kLengthOffset = 4;
constexpr size_t kCountOffset = 8;
constexpr size_t kHeaderBytes = 32;

constexpr size_t kAddressLengthOffset = 4;
constexpr size_t kMetadataLengthOffset = 8;

constexpr int32_t kUncached = kNameSlotCount;
constexpr uint32_t kMultiplier = 0x9e3779b1;

uint32_t ReadUint32(const uint8_t* bytes) {
  return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | static_cast<uint32_t>(bytes[3]) << 24;
}

int32_t ValidateFrame(std::span<const uint8_t> frame) {
  if (frame.size() <= kVersionOffset || frame[0] != kMagic[0] || frame[1] != kMagic[1]) return kNotAFrame;
  if (frame[kVersionOffset] != kVersion) return kUnsupportedVersion;
  if (frame.size() < kHeaderBytes || ReadUint32(&frame[kLengthOffset]) != frame.size()) return kInvalidLength;
  uint64_t offset = kHeaderBytes + frame[kSourceLengthOffset];
  uint32_t count = 0;
  for (; offset + kEnvelopeHeaderBytes <= frame.size(); count++) {
    const uint8_t* envelope = &frame[offset];
    const uint64_t size = ReadUint32(envelope);
    const uint64_t prefix_size =
        uint64_t{ReadUint32(envelope + kAddressLengthOffset)} + ReadUint32(envelope + kMetadataLengthOffset);
    if (size < kEnvelopeHeaderBytes + prefix_size) return kInvalidLength;
    offset += size;
  }
  return offset == frame.size() && count == ReadUint32(&frame[kCountOffset]) ? static_cast<int32_t>(count)
                                                                             : kInvalidLength;
}

uint32_t ComputeSlot(const uint8_t* name, size_t length) {
  auto hash = static_cast<uint32_t>(length);
  size_t offset = 0;
  for (; offset + 4 <= length; offset += 4) {
    hash = (hash ^ ReadUint32(name + offset)) * kMultiplier;
    hash ^= hash >> 15;
  }
  for (; offset < length; offset++) hash = (hash ^ name[offset]) * kMultiplier;
  return (((hash ^ hash >> 15) * kMultiplier) >> 16) % kNameSlotCount;
}

int32_t LookUpName(const uint8_t* name, size_t length, std::span<uint8_t> cache) {
  if (length >= kNameSlotBytes) return kUncached;
  const auto slot = static_cast<int32_t>(ComputeSlot(name, length));
  uint8_t* entry = &cache[slot * kNameSlotBytes];
  if (entry[0] == length + 1 && std::memcmp(entry + 1, name, length) == 0) return slot;
  entry[0] = static_cast<uint8_t>(length + 1);
  std::memmove(entry + 1, name, length);
  return ~slot;
}

}  // namespace

int32_t Split(std::span<const uint8_t> frame, std::span<uint8_t> cache, std::span<int32_t> slots) {
  const int32_t count = ValidateFrame(frame);
  if (count < 0) return count;
  // `frame` may be shared with another thread or overlap `cache` or `slots`, so every offset is bounds-checked again.
  uint64_t name_offset = kHeaderBytes;
  uint64_t length = frame[kSourceLengthOffset];
  uint64_t offset = name_offset + length;
  for (int32_t index = 0;; index++) {
    if (name_offset + length > frame.size()) return kInvalidLength;
    slots[index] = LookUpName(frame.data() + name_offset, length, cache);
    if (index == count) return count;
    name_offset = offset + kEnvelopeHeaderBytes;
    if (name_offset > frame.size()) return kInvalidLength;
    length = ReadUint32(&frame[offset + kAddressLengthOffset]);
    offset += ReadUint32(&frame[offset]);
  }
}

}  // namespace hotrail::frames

#include "kernels/trie/symbols.h"

namespace hotrail::trie {

Key SymbolTable::Insert(std::string_view segment) {
  if (free_ids_.empty()) {
    records_.emplace_back();
    free_ids_.push_back(records_.size() - 1);
  }
  Symbol symbol = CreateSymbol(segment);
  symbol.symbol_id = free_ids_.back();
  Record& record = records_[symbol.symbol_id];
  record = {std::string(segment.size() > 2 * sizeof(Key) ? segment : ""), symbol.hash, 0};
  slots_.Insert(symbol, GetHash);
  free_ids_.pop_back();
  text_bytes_ += record.text.size();
  return kSymbolTag | symbol.symbol_id;
}

void SymbolTable::Retain(Key key) {
  if (key >= kSymbolTag) ++records_[static_cast<uint32_t>(key)].reference_count;
}

void SymbolTable::Release(Key key) {
  const auto symbol_id = static_cast<uint32_t>(key);
  if (key < kSymbolTag || --records_[symbol_id].reference_count > 0) return;
  Record& record = records_[symbol_id];
  slots_.Erase(slots_.Find(record.hash, [symbol_id](const Symbol& symbol) { return symbol.symbol_id == symbol_id; }),
               GetHash);
  text_bytes_ -= record.text.size();
  std::string().swap(record.text);
  free_ids_.push_back(symbol_id);
}

}  // namespace hotrail::trie

#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "kernels/lwes/event_index.h"
#include "kernels/lwes/event_queue.h"
#include "kernels/lwes/filter.h"
#include "kernels/lwes/json.h"

namespace hotrail::lwes {

struct Filter {
  std::optional<Dfa> name;
  std::string attribute;
  std::optional<Dfa> value;
};

struct SelectionSpec {
  // Maps an event name to the requested keys. The empty name matches all other events, and an empty list selects all
  // keys.
  std::map<std::string, std::vector<std::string>, std::less<>> requests;
  std::vector<Filter> filters;
  Format format;
};

// Indexes into a report. From kEvents on, each valid event has two fields: its record's offset and its name's symbol.
enum ReportField : size_t { kEpoch, kValid, kMalformed, kEvents = 4 };
inline constexpr size_t kReportLength = kEvents + 2 * record::kBatchBytes / record::kHeaderBytes;

// Validates batches, and appends each event to the queue of every selection that it matches. Invalid arguments throw
// std::logic_error.
class Selector {
 public:
  void Add(int32_t id, SelectionSpec spec);
  void Remove(int32_t id);
  // Returns the number of selections that received events. For each, writes three fields to `updates`: its id, queued
  // event count and queued bytes.
  size_t Run(std::span<const uint8_t> batch, std::span<int32_t> report, std::span<int32_t> updates);
  EventQueue& GetQueue(int32_t id) { return selections_.at(id).queue; }

 private:
  // A value DFA shared by all selections that use it, so that it runs once per event and key.
  struct SharedDfa {
    Dfa dfa;
    // The input and the result of the last run.
    uint64_t last_event_sequence = 0;
    uint32_t last_key = 0;
    bool last_result = false;
  };

  struct DfaLess {
    bool operator()(const std::shared_ptr<SharedDfa>& a, const std::shared_ptr<SharedDfa>& b) const {
      return a->dfa < b->dfa;
    }
  };

  // The attribute condition of a filter, evaluated after the event name has matched.
  struct ValueCheck {
    uint32_t key;
    std::shared_ptr<SharedDfa> table;  // If null, any value matches.
  };

  struct Selection {
    int32_t id;
    SelectionSpec spec;
    EventQueue queue;
    std::vector<ValueCheck> checks;  // One per filter. The value DFAs are moved here from `spec`.
    std::map<std::string_view, std::vector<uint32_t>> request_keys;  // Sorted symbols, by event name.
    bool is_updated = false;
  };

  // One selection that matches a given event name.
  struct PlanStep {
    Selection* selection;
    std::span<const ValueCheck> checks;
    const std::vector<uint32_t>* keys;  // Empty selects all keys.
  };

  using Plan = std::optional<std::vector<PlanStep>>;

  std::shared_ptr<SharedDfa> ShareDfa(Dfa dfa);
  void InternKeys(Selection& selection);
  void ClearPlans();
  void ResetSymbolsIfFull();
  const std::vector<PlanStep>& GetPlan(uint32_t name);
  bool PassesCheck(const ValueCheck& check) const;
  std::span<const Attribute> SelectAttributes(const std::vector<uint32_t>& keys);
  void DispatchEvent(const uint8_t* header, size_t length);

  EventIndex index_;
  BlockPool block_pool_;
  std::map<int32_t, Selection> selections_;
  std::set<std::shared_ptr<SharedDfa>, DfaLess> tables_;
  uint64_t event_sequence_ = 0;  // Incremented for each dispatched event.
  // Indexed by name symbol. Caches the decisions that depend only on the event name.
  std::vector<Plan> plans_;
  size_t planned_step_count_ = 0;
  std::vector<Selection*> updated_selections_;
  std::vector<Attribute> selected_attributes_;
  // Left uninitialised, so that only the pages in use take memory.
  std::unique_ptr<char[]> json_{new char[GetMaxJsonBytes(record::kMaxDatagramBytes)]};
};

}  // namespace hotrail::lwes

#include "kernels/lwes/selector.h"

#include <stdexcept>

#include "kernels/errors.h"

namespace hotrail::lwes {

void Selector::Add(int32_t id, SelectionSpec spec) {
  EventQueue queue(spec.format == Format::kRecords ? 0 : 1, spec.format == Format::kLines ? '\n' : ',', block_pool_);
  ClearPlans();
  selections_.erase(id);
  std::vector<ValueCheck> checks;
  for (Filter& filter : spec.filters)
    checks.push_back({0, filter.value ? ShareDfa(std::move(*filter.value)) : nullptr});
  InternKeys(
      selections_.emplace(id, Selection{id, std::move(spec), std::move(queue), std::move(checks), {}}).first->second);
}

void Selector::Remove(int32_t id) {
  ClearPlans();
  selections_.erase(id);
  std::erase_if(tables_, [](const auto& table) { return table.use_count() == 1; });
  ResetSymbolsIfFull();
}

size_t Selector::Run(std::span<const uint8_t> batch, std::span<int32_t> report, std::span<int32_t> updates) {
  if (batch.size() > record::kBatchBytes) {
    throw std::length_error(DescribeAboveMax("length", batch.size(), record::kBatchBytes));
  }
  if (report.size() < kReportLength) {
    throw std::length_error(DescribeBelowMin("report.length", report.size(), kReportLength));
  }
  if (updates.size() < 3 * selections_.size()) {
    throw std::length_error(DescribeBelowMin("updates.length", updates.size(), 3 * selections_.size()));
  }
  ResetSymbolsIfFull();
  size_t field = kEvents;
  int32_t malformed_count = 0;
  const uint8_t* const end = batch.data() + batch.size();
  for (const uint8_t* cursor = batch.data(); cursor < end;) {
    const size_t length = record::GetLength(cursor, end);
    if (length == 0 || index_.Read(cursor + record::kHeaderBytes, cursor + length, end) < 0) {
      malformed_count++;
    } else {
      report[field++] = cursor - batch.data();
      report[field++] = index_.name();
      if (!selections_.empty()) DispatchEvent(cursor, length);
    }
    cursor = length ? cursor + length : end;
  }
  report[kEpoch] = index_.symbols().epoch();
  report[kValid] = (field - kEvents) / 2;
  report[kMalformed] = malformed_count;

  field = 0;
  for (Selection* selection : updated_selections_) {
    selection->is_updated = false;
    updates[field++] = selection->id;
    updates[field++] = selection->queue.count();
    updates[field++] = selection->queue.byte_length();
  }
  updated_selections_.clear();
  return field / 3;
}

std::shared_ptr<Selector::SharedDfa> Selector::ShareDfa(Dfa dfa) {
  return *tables_.insert(std::make_shared<SharedDfa>(SharedDfa{std::move(dfa)})).first;
}

void Selector::InternKeys(Selection& selection) {
  SymbolTable& symbols = index_.symbols();
  for (size_t index = 0; index < selection.checks.size(); index++) {
    selection.checks[index].key = symbols.Intern(selection.spec.filters[index].attribute);
  }
  for (const auto& [name, texts] : selection.spec.requests) {
    std::vector<uint32_t>& keys = selection.request_keys[name];
    keys.clear();
    for (const std::string& text : texts) keys.push_back(symbols.Intern(text));
    std::ranges::sort(keys);
    keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  }
}

void Selector::ClearPlans() {
  plans_.clear();
  planned_step_count_ = 0;
}

void Selector::ResetSymbolsIfFull() {
  if (!index_.symbols().is_full()) return;
  index_.symbols().Clear();
  for (auto& [id, selection] : selections_) InternKeys(selection);
  index_.symbols().PinSymbols();
  ClearPlans();
}

const std::vector<Selector::PlanStep>& Selector::GetPlan(uint32_t name) {
  constexpr size_t kMaxPlannedSteps = 1 << 18;
  if (name < plans_.size() && plans_[name]) return *plans_[name];
  if (planned_step_count_ > kMaxPlannedSteps) ClearPlans();
  if (name >= plans_.size()) plans_.resize(name + 1);
  std::vector<PlanStep>& steps = plans_[name].emplace();
  const std::string_view text = index_.symbols().text(name);
  const auto rejects = [&](const Filter& filter) { return filter.name && !filter.name->MatchesText(text); };
  for (auto& [id, selection] : selections_) {
    auto request = selection.request_keys.find(text);
    if (request == selection.request_keys.end()) request = selection.request_keys.find("");
    if (request == selection.request_keys.end() || std::ranges::any_of(selection.spec.filters, rejects)) continue;
    steps.push_back({&selection, selection.checks, &request->second});
  }
  planned_step_count_ += steps.size();
  return steps;
}

bool Selector::PassesCheck(const ValueCheck& check) const {
  if (!check.table) return index_.FindAttribute(check.key) != nullptr;
  SharedDfa& table = *check.table;
  if (table.last_event_sequence != event_sequence_ || table.last_key != check.key) {
    const Attribute* attribute = index_.FindAttribute(check.key);
    table.last_result = attribute && table.dfa.MatchesValue(*attribute, index_.is_latin1());
    table.last_event_sequence = event_sequence_;
    table.last_key = check.key;
  }
  return table.last_result;
}

// Preserves wire order. Iterates over the shorter of `keys` and the attributes, so the event's size bounds the cost.
std::span<const Attribute> Selector::SelectAttributes(const std::vector<uint32_t>& keys) {
  const std::span<const Attribute> attributes = index_.attributes();
  selected_attributes_.clear();
  if (keys.size() > attributes.size()) {
    for (const Attribute& attribute : attributes) {
      if (std::ranges::binary_search(keys, attribute.key)) selected_attributes_.push_back(attribute);
    }
    return selected_attributes_;
  }
  for (const uint32_t key : keys) {
    if (const Attribute* attribute = index_.FindAttribute(key)) selected_attributes_.push_back(*attribute);
  }
  std::ranges::sort(selected_attributes_, {},
                    [&](const Attribute& attribute) { return index_.FindAttribute(attribute.key); });
  return selected_attributes_;
}

void Selector::DispatchEvent(const uint8_t* header, size_t length) {
  const std::vector<PlanStep>& steps = GetPlan(index_.name());
  if (!steps.empty()) index_.AddReceipt(header);
  event_sequence_++;
  // The step whose output is in json_. Consecutive steps with the same format and keys reuse that output.
  const PlanStep* serialized_step = nullptr;
  size_t json_size = 0;
  for (const PlanStep& step : steps) {
    if (!std::ranges::all_of(step.checks, [&](const ValueCheck& check) { return PassesCheck(check); })) continue;
    Selection& selection = *step.selection;
    const Format format = selection.spec.format;
    if (format == Format::kRecords) {
      selection.queue.Append(header, length);
    } else {
      if (!serialized_step || serialized_step->selection->spec.format != format ||
          *serialized_step->keys != *step.keys) {
        const auto attributes = step.keys->empty() ? index_.attributes() : SelectAttributes(*step.keys);
        json_size = WriteJson(json_.get(), index_, attributes, format) - json_.get();
        serialized_step = &step;
      }
      selection.queue.Append(reinterpret_cast<const uint8_t*>(json_.get()), json_size);
    }
    if (!selection.is_updated) updated_selections_.push_back(&selection);
    selection.is_updated = true;
  }
}

}  // namespace hotrail::lwes

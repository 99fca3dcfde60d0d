#include "lib/batch/columns.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "lib/base/text.h"
#include "lib/base/warnings.h"
#include "lib/codecs/hash.h"

namespace tensorctl {
namespace {

constexpr int kAbsent = -1;

// A short name with another first letter is another word, as page is to age, and f9 is no misspelling of f2.
bool IsMisspelling(std::string column, std::string feature) {
  constexpr size_t kShortest = 6;
  if (feature.size() < kShortest && LowerCase(column.substr(0, 1)) != LowerCase(feature.substr(0, 1))) return false;
  for (std::string* name : {&column, &feature})
    std::erase_if(*name, [](unsigned char c) { return std::isdigit(c) != 0; });
  return column != feature;
}

void WarnOfDefaults(const std::vector<std::string>& absent, const std::vector<std::string>& unused) {
  if (absent.empty()) return;
  WarnOnce(fmt::format("no column gives the feature{} {}, which the graph parses{}", absent.size() > 1 ? "s" : "",
                       JoinNames(absent), unused.empty() ? "" : "; these columns are not used: " + JoinNames(unused)),
           "absent features");
}

}  // namespace

// Makes one binding.
class ColumnBinder::Matching {
 public:
  Matching(const ColumnBinder& binder, std::span<const std::string> names, const Header* header,
           const std::string* input)
      : binder_(binder), options_(binder.options_), names_(names), header_(header), is_used_(names.size()) {
    for (int i = 0; i < std::ssize(names); ++i) {
      exact_[names[i]].push_back(i);
      folded_[FoldedName(names[i])].push_back(i);
    }
    if (input != nullptr) named_input_ = binder.inputs_by_name_.at(*input);
  }

  Binding Bind() {
    try {
      BindKeys();
      for (const ColumnChoice& choice : options_.choices) BindChoice(choice);
      BindByName();
      const bool has_one = std::ranges::count(binder_.inputs_, false, &ItemInput::is_optional) == 1;
      if ((named_input_ || has_one) && !IsBound(named_input_.value_or(0))) BindRest(named_input_.value_or(0));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kBadInput) throw;
      binding_.error = error.what();
    }
    return std::move(binding_);
  }

 private:
  // In another letter case, if no column has exactly that name.
  int Find(const std::string& name) {
    const auto exact = exact_.find(name);
    const auto folded = folded_.find(FoldedName(name));
    if (folded == folded_.end()) return kAbsent;
    const std::vector<int>& columns = (exact != exact_.end() ? exact : folded)->second;
    Require(columns.size() == 1, "it gives {} twice", name);
    is_used_[columns[0]] = true;
    return columns[0];
  }

  bool IsBound(size_t input) const { return std::ranges::count(binding_.given, input, &Binding::Given::input) > 0; }

  void Give(size_t input, std::vector<int> columns, bool is_vector = false) {
    Require(!IsBound(input), "it gives {} twice", binder_.inputs_[input].name);
    for (const int column : columns) is_used_[column] = true;
    binding_.given.push_back({input, std::move(columns), is_vector});
  }

  void BindKeys() {
    const bool is_value = named_input_ && names_.size() == 1;
    const auto& ids = exact_.contains("id") || header_ == nullptr || options_.id_is_lower_case ? exact_ : folded_;
    if (!is_value && ids.contains("id")) {
      binding_.id = ids.at("id")[0];
      is_used_[binding_.id] = true;
    }
    binding_.kept.assign(options_.kept.size(), kAbsent);
    for (size_t k = 0; k < options_.kept.size(); ++k) {
      binding_.kept[k] = Find(options_.kept[k]);
      if (binding_.kept[k] != kAbsent) binder_.found_kept_.insert(options_.kept[k]);
      if (binding_.kept[k] == kAbsent && header_ != nullptr && !options_.is_paired)
        FailOnName("--keep", options_.kept[k]);
    }
    if (!options_.truth.empty()) Find(options_.truth);
  }

  // Every row of a table would fail in the same way.
  [[noreturn]] void FailOnName(std::string_view flag, std::string_view name) const {
    Fail(header_ != nullptr ? ErrorKind::kUsage : ErrorKind::kBadInput, "{} names {}, but the columns are {}", flag,
         name, names_.empty() || names_[0].empty() ? "none" : JoinNames(names_));
  }

  void AppendChosen(const std::string& name, std::vector<int>& columns) {
    const size_t dots = name.find("..");
    const bool is_range = dots != std::string::npos && !folded_.contains(FoldedName(name));
    Require(!is_range || header_ != nullptr, "--columns has the range {}, but the keys of JSON have no order", name);
    const int first = Find(is_range ? name.substr(0, dots) : name);
    const int last = is_range ? Find(name.substr(dots + 2)) : first;
    if (first == kAbsent || last < first) FailOnName("--columns", name);
    for (int column = first; column <= last; ++column) columns.push_back(column);
  }

  void BindChoice(const ColumnChoice& choice) {
    const size_t input = choice.input.empty() ? named_input_.value_or(0) : binder_.inputs_by_name_.at(choice.input);
    if (named_input_ ? input != *named_input_ : options_.is_paired && Find(choice.names[0]) == kAbsent) return;
    std::vector<int> columns;
    for (const std::string& name : choice.names) AppendChosen(name, columns);
    if (binder_.inputs_[input].is_text && columns.size() == 2) {
      Give(input + 1, {columns[1]});
      columns.pop_back();
    }
    chosen_.insert(input);
    const bool is_vector = columns.size() > 1;
    Give(input, std::move(columns), is_vector);
  }

  void BindByName() {
    const std::vector<ItemInput>& inputs = binder_.inputs_;
    if (names_.size() == 1 && (named_input_ || names_[0].empty()) && chosen_.empty()) {
      const auto count = std::ranges::count(inputs, false, &ItemInput::is_optional);
      Require(named_input_ || count == 1, "it is one value, but there are {} inputs: use --each NAME=SOURCE for each",
              count);
      return Give(named_input_.value_or(0), {0});
    }
    const auto is_open = [&](size_t input) {
      return input == named_input_.value_or(input) && !chosen_.contains(input);
    };
    for (int i = 0; i < std::ssize(names_); ++i) {
      const auto named = binder_.inputs_by_name_.find(names_[i]);
      if (named == binder_.inputs_by_name_.end() || !is_open(named->second)) continue;
      if (named->second == inputs.size() && is_used_[i]) continue;
      Require(named->second < inputs.size(),
              "it gives {0}, which has a default or a --feed; to take it from the items, use --each {0}=SOURCE",
              names_[i]);
      Give(named->second, {i});
    }
    for (const auto& [name, input] : binder_.inputs_by_name_) {
      if (input == inputs.size() || !is_open(input) || IsBound(input)) continue;
      const int column = Find(name);
      if (column != kAbsent && !binder_.inputs_by_name_.contains(names_[column])) Give(input, {column});
    }
  }

  // For an input that no column is named after.
  void BindRest(size_t input) {
    const ItemInput& target = binder_.inputs_[input];
    if (target.examples && !target.examples->features().empty()) return BindFeatures(input);
    if (header_ == nullptr && !target.is_text) return;
    binding_.hint = "; --columns says which to take";
    constexpr std::string_view kNoFeatures[] = {"label", "target", "class", "index", "unnamed: 0"};
    std::vector<int> columns;
    std::vector<std::string> names;
    for (int i = 0; i < std::ssize(names_); ++i) {
      const bool is_numeric = header_ != nullptr && header_->is_numeric[i];
      if (is_used_[i] || is_numeric == target.is_text || std::ranges::count(kNoFeatures, FoldedName(names_[i])) > 0)
        continue;
      columns.push_back(i);
      names.push_back(names_[i]);
    }
    const int64_t wanted = target.is_text ? 1 : target.shape.Slice(target.shape.rank() > 1 ? 1 : 0).size();
    if (!target.is_text && (target.dtype == DType::kString || wanted < 2)) return;
    if (std::ssize(columns) != wanted && columns.size() != 1) {
      if (!target.is_text)
        binding_.hint = fmt::format("; it takes {} numbers and {} columns have some, so say which with --columns",
                                    wanted, columns.size());
      return;
    }
    NoteOnce(fmt::format("{} takes the column{} {}", target.name, names.size() > 1 ? "s" : "", JoinNames(names)),
             "columns of " + target.name);
    Give(input, columns, columns.size() > 1);
  }

  // Other columns, such as a label, are passed over. But a misspelt feature would silently take its default.
  void BindFeatures(size_t input) {
    const ExampleInput& examples = *binder_.inputs_[input].examples;
    binding_.example_input = input;
    std::vector<std::string> absent;
    for (const auto& [feature, dtype] : examples.features()) {
      const int column = Find(feature);
      if (column != kAbsent && (names_[column] == feature || !examples.features().contains(names_[column]))) {
        binding_.features.push_back({column, &feature, dtype});
      } else {
        absent.push_back(feature);
      }
    }
    const std::vector<std::string_view> candidates(absent.begin(), absent.end());
    std::vector<std::string> unused;
    for (size_t i = 0; i < names_.size(); ++i) {
      if (is_used_[i]) continue;
      unused.push_back(names_[i]);
      for (const std::string& near : NearestNames(names_[i], candidates, 1)) {
        Require(!IsMisspelling(names_[i], near),
                "the graph parses no feature {}; did you mean {}? If not, leave it out or --keep it", names_[i], near);
      }
    }
    if (binding_.features.empty()) return;
    if (header_ != nullptr) WarnOfDefaults(absent, unused);
    binder_.supplied_input_ = &examples;
    for (const FeatureColumn& column : binding_.features) binder_.supplied_features_.insert(*column.feature);
  }

  const ColumnBinder& binder_;
  const ColumnOptions& options_;
  std::span<const std::string> names_;
  const Header* header_;
  std::optional<size_t> named_input_;
  std::unordered_map<std::string, std::vector<int>> exact_;
  std::unordered_map<std::string, std::vector<int>> folded_;
  std::vector<bool> is_used_;
  std::set<size_t> chosen_;
  Binding binding_;
};

ColumnBinder::ColumnBinder(std::vector<ItemInput> inputs, std::map<std::string, size_t> inputs_by_name,
                           ColumnOptions options)
    : inputs_(std::move(inputs)), inputs_by_name_(std::move(inputs_by_name)), options_(std::move(options)) {
  std::vector<std::string> names;
  for (const ItemInput& input : inputs_) {
    if (!input.is_optional) names.push_back(input.name);
  }
  for (const ColumnChoice& choice : options_.choices) {
    const auto named = inputs_by_name_.find(choice.input);
    if (choice.input.empty() ? names.size() != 1 : named == inputs_by_name_.end() || named->second == inputs_.size())
      Fail(ErrorKind::kUsage, "--columns takes NAME=A,B here, where NAME is one of {}", JoinNames(names));
  }
}

std::shared_ptr<const Binding> ColumnBinder::BindingOf(const Item& item, std::span<const TensorSource> values) const {
  constexpr size_t kMostBindings = 1024;
  const Header* header = item.block->header.get();
  uint64_t key = JoinFingerprints(header != nullptr ? header->hash : 0, reinterpret_cast<uintptr_t>(item.input));
  for (size_t i = 0; header == nullptr && i < values.size(); ++i)
    key = JoinFingerprints(key, Fingerprint64(values[i].name));
  const std::lock_guard lock(mutex_);
  if (const auto known = bindings_.find(key); known != bindings_.end()) return known->second;
  if (bindings_.size() == kMostBindings) bindings_.clear();
  std::vector<std::string> names = header != nullptr ? header->names : std::vector<std::string>(values.size());
  if (header == nullptr) std::ranges::transform(values, names.begin(), &TensorSource::name);
  auto binding = std::make_shared<const Binding>(Matching(*this, names, header, item.input).Bind());
  bindings_[key] = binding;
  return binding;
}

std::set<std::string> ColumnBinder::InputColumns() const {
  std::set<std::string> names;
  for (const auto& [name, input] : inputs_by_name_) names.insert(FoldedName(name));
  for (const ItemInput& input : inputs_) {
    if (!input.examples) continue;
    for (const auto& [feature, dtype] : input.examples->features()) names.insert(FoldedName(feature));
  }
  for (const ColumnChoice& choice : options_.choices) {
    for (const std::string& name : choice.names) {
      names.insert(FoldedName(name));
      names.insert(FoldedName(name.substr(0, name.find(".."))));
    }
  }
  return names;
}

void ColumnBinder::WarnOfAbsentKeys() const {
  const std::lock_guard lock(mutex_);
  for (const std::string& name : options_.kept) {
    if (!bindings_.empty() && !found_kept_.contains(name))
      WarnOnce(fmt::format("--keep names {}, which no item has", name));
  }
  if (supplied_input_ == nullptr) return;
  std::vector<std::string> absent;
  for (const auto& [feature, dtype] : supplied_input_->features()) {
    if (!supplied_features_.contains(feature)) absent.push_back(feature);
  }
  WarnOfDefaults(absent, {});
}

}  // namespace tensorctl

#include "lib/ops/unsupported.h"

#include <algorithm>
#include <variant>

#include "lib/ops/registry.h"

namespace tensorctl {
namespace {

using enum OpPurpose;

struct Fact {
  std::variant<OpPurpose, OpCategory> what;
  std::string_view patterns;  // Between spaces: "Name", "Prefix*" or "*Part*".
};

constexpr Fact kFacts[] = {
    {kPipeline, "*Dataset* *Iterator* *Queue* *Reader*"},
    {kPipelineEnd, "IteratorGetNext IteratorGetNextSync QueueDequeue*"},
    {kGradient, "*Grad* *Backprop*"},
    {kOptimizer, "*Apply*"},
    {kFillTable, "InitializeTable*"},
    {kPython, "*PyFunc*"},
    {kStableHlo, "XlaCallModule"},
    {kSummary, "*Summary*"},
    {kSave, "Save SaveSlices SaveV2"},
    {kWriteState, "*Save*"},
    {kWriteFile, "*WriteFile*"},
    {kFileAccess,
     "WriteFile MatchingFiles ImmutableConst LoadAndRemapMatrix GenerateVocabRemapping DebugIdentityV2 "
     "CreateSummaryFileWriter"},
    {kHousekeeping,
     "*Summary* Save* MergeV2Checkpoints ShardedFile* Apply* SparseApply* ResourceApply* ResourceSparseApply* "
     "InitializeTable* QueueEnqueue* QueueClose* QueueSize* MakeIterator IteratorToStringHandle"},
    // The first category that fits counts.
    {OpCategory::kControl, "*LSTM* *GRU* *While*"},
    {OpCategory::kConvolution, "*Conv*"},
    {OpCategory::kMatMul, "*MatMul* *Einsum*"},
    {OpCategory::kResampling, "*Pool* *Resize*"},
    {OpCategory::kMinorLayer,
     "*Norm* *LRN* *Relu* *Elu* *Selu* *Sigmoid* *Tanh* *Softmax* *Softplus* *Suppression* *Lookup* *Gather* *Decode* "
     "*Parse*"},
};

bool Matches(std::string_view pattern, std::string_view op) {
  if (!pattern.ends_with('*')) return op == pattern;
  pattern.remove_suffix(1);
  return pattern.starts_with('*') ? op.find(pattern.substr(1)) != std::string_view::npos : op.starts_with(pattern);
}

bool MatchesAny(std::string_view patterns, std::string_view op) {
  for (size_t start = 0; start < patterns.size();) {
    const size_t end = std::min(patterns.find(' ', start), patterns.size());
    if (Matches(patterns.substr(start, end - start), op)) return true;
    start = end + 1;
  }
  return false;
}

}  // namespace

bool IsUnsupportedOpFor(OpPurpose purpose, std::string_view op) {
  if (FindOp(op) != nullptr) return false;
  return std::ranges::any_of(kFacts, [&](const Fact& fact) {
    const auto* known = std::get_if<OpPurpose>(&fact.what);
    return known != nullptr && *known == purpose && MatchesAny(fact.patterns, op);
  });
}

OpCategory CategoryOfUnsupported(std::string_view op) {
  for (const Fact& fact : kFacts) {
    const auto* category = std::get_if<OpCategory>(&fact.what);
    if (category != nullptr && MatchesAny(fact.patterns, op)) return *category;
  }
  return OpCategory::kOther;
}

}  // namespace tensorctl

// TensorFlow Text's SentencePiece ops. The model is an attribute of the op that makes the handle, and never changes, so
// the handle needs no name, no initializer and no freezing.
#include "lib/codecs/sentencepiece.h"

#include "lib/codecs/hash.h"
#include "lib/ops/core/environment.h"
#include "lib/ops/text/tokens.h"

namespace tensorctl {
namespace {

constexpr double kCyclesPerSentence = 20'000;

struct SentencePieceHandle : Object {
  explicit SentencePieceHandle(std::string_view model_proto) : model(model_proto) {}

  const SentencePieceModel model;
};

const SentencePieceModel& ModelOf(const RunContext& r) {
  return ObjectOf<SentencePieceHandle>(r.input(0), "a SentencePiece model").model;
}

void InferSentencePieceHandle(InferContext& c) {
  Require(!c.attrs().String("model").empty(), "its model is empty");
  InferScalars(c);
}

// All plans share the loaded model, by its content.
Kernel SentencePieceHandleCpu(const PrepareContext& c) {
  static const Tensor kSource = Tensor::Scalar(false);
  const std::string& proto = c.attrs().String("model");
  const Handle handle =
      c.environment().derived.FindOrMake(kSource, fmt::format("SentencePiece {}", Fingerprint64(proto)),
                                         [&]() -> Handle { return std::make_shared<SentencePieceHandle>(proto); });
  return [handle](RunContext& r) { r.set_output(0, Tensor::OfHandle(DType::kResource, handle)); };
}

// The last three inputs. The library keeps such options as state, which threads could not share.
class SentenceOptions {
 public:
  explicit SentenceOptions(const RunContext& r) : reverses_(r.input(r.num_inputs() - 1).scalar<bool>()) {
    if (r.input(r.num_inputs() - 3).scalar<bool>()) bos_ = ModelOf(r).Bos();
    if (r.input(r.num_inputs() - 2).scalar<bool>()) eos_ = ModelOf(r).Eos();
  }

  static void Check(const InferContext& c) {
    for (int i = c.num_inputs() - 3; i < c.num_inputs(); ++i) c.RequireScalar(i);
  }

  void Apply(SentencePieceModel::Pieces& pieces) const {
    if (bos_) pieces.insert(pieces.begin(), *bos_);
    if (eos_) pieces.push_back(*eos_);
    if (reverses_) std::ranges::reverse(pieces);
  }

 private:
  std::optional<SentencePieceModel::Piece> bos_;
  std::optional<SentencePieceModel::Piece> eos_;
  bool reverses_;
};

void RefuseSampling(const Tensor& nbest_sizes) {
  for (const int64_t size : nbest_sizes.ToInts()) {
    if (size == 0 || size == 1) continue;
    FailUnsupported("nbest_size {} samples a segmentation at random, which is not supported; export with nbest_size=0",
                    size);
  }
}

void InferSentencePieceTokenize(InferContext& c) {
  const int64_t sentences = c.ShapeOfRank(1, 1)[0];
  const bool gives_best = c.attrs().Bool("return_nbest");
  const Shape& sizes = c.ShapeOfRankBetween(2, 0, gives_best ? 0 : 1);
  Require(sizes.rank() != 1 || Compatible(sizes[0], sentences), "nbest_size has shape {}, but input has {}", sizes,
          c.shape(1));
  SentenceOptions::Check(c);
  if (!gives_best && c.input(2).value) RefuseSampling(c.input(2).value);
  InferRaggedOutputs(c, 1, gives_best ? kUnknownDim : sentences);
}

// For each sentence, its segmentations.
std::vector<std::vector<SentencePieceModel::Pieces>> SegmentSentences(const RunContext& r, bool gives_best) {
  const SentencePieceModel& model = ModelOf(r);
  const int count = gives_best ? r.input(2).scalar<int32_t>() : 1;
  Require(count >= 1, "nbest_size is {}, but must be at least 1 with return_nbest", count);
  if (!gives_best) RefuseSampling(r.input(2));
  const std::span<const std::string> sentences = r.input(1).values<std::string>();
  std::vector<std::vector<SentencePieceModel::Pieces>> results(sentences.size());
  ParallelFor(std::ssize(sentences), kCyclesPerSentence, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (gives_best) {
        results[i] = model.EncodeBest(sentences[i], count);
      } else {
        results[i].push_back(model.Encode(sentences[i]));
      }
    }
  });
  return results;
}

Kernel SentencePieceTokenizeCpu(const PrepareContext& c) {
  return
      [gives_best = c.attrs().Bool("return_nbest"), gives_text = c.output(0).dtype == DType::kString](RunContext& r) {
        const SentenceOptions options(r);
        TokenRows tokens;
        for (std::vector<SentencePieceModel::Pieces>& segmentations : SegmentSentences(r, gives_best)) {
          for (SentencePieceModel::Pieces& pieces : segmentations) {
            options.Apply(pieces);
            for (SentencePieceModel::Piece& piece : pieces) {
              tokens.ids.push_back(piece.id);
              tokens.Add(std::move(piece.text), piece.begin, piece.end);
            }
            tokens.EndRow();
          }
        }
        if (gives_text) {
          r.set_output(0, Tensor::Vector(std::move(tokens.texts)));
        } else {
          SetIntegers(r, 0, std::move(tokens.ids));
        }
        SetIntegers(r, 1, std::move(tokens.splits));
        if (r.num_outputs() == 2) return;
        SetIntegers(r, 2, std::move(tokens.begins));
        SetIntegers(r, 3, std::move(tokens.ends));
      };
}

void InferSentencePieceDetokenize(InferContext& c) {
  c.ShapeOfRank(1, 1);
  SentenceOptions::Check(c);
  c.set_shape(0, {RowsOfSplits(c, 2)});
}

Kernel SentencePieceDetokenizeCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    const SentencePieceModel& model = ModelOf(r);
    const SentenceOptions options(r);
    const Tensor& values = r.input(1);
    const RowSplits splits = CheckedSplits(r.input(2), values.size());
    for (size_t row = 0; row + 1 < splits.size(); ++row) {
      SentencePieceModel::Pieces pieces;
      for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
        pieces.push_back({values.dtype() == DType::kString ? values.data<std::string>()[i]
                                                           : model.PieceOf(values.data<int32_t>()[i])});
      }
      options.Apply(pieces);
      std::vector<std::string> texts(pieces.size());
      std::ranges::transform(pieces, texts.begin(), &SentencePieceModel::Piece::text);
      r.output(0).mutable_data<std::string>()[row] = model.Decode(texts);
    }
  };
}

Kernel VocabSizeCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) { r.set_output(0, Tensor::Scalar(ModelOf(r).size())); };
}

void InferEachPiece(InferContext& c) { c.set_shape(0, c.shape(1)); }

Kernel IdToPieceCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    std::ranges::transform(r.input(1).values<int32_t>(), r.output(0).mutable_data<std::string>(),
                           [&model = ModelOf(r)](int32_t id) { return model.PieceOf(id); });
  };
}

Kernel PieceToIdCpu(const PrepareContext& /*c*/) {
  return [](RunContext& r) {
    std::ranges::transform(r.input(1).values<std::string>(), r.output(0).mutable_data<int32_t>(),
                           [&model = ModelOf(r)](const std::string& piece) { return model.IdOf(piece); });
  };
}

constexpr std::string_view kSentenceInputs =
    "sp_handle: resource; input: string; nbest_size: int32; alpha: float32; add_bos: bool; add_eos: bool; "
    "reverse: bool";
constexpr std::string_view kSentenceAttrs =
    "out_type: {int32, string} = int32; Tsplits: {index} = int64; return_nbest: bool = false";

constexpr OpDef kOps[] = {
    {.name = "SentencepieceOp",
     .outputs = "handle: resource",
     .attrs =
         "model: string = ''; container: string = ''; shared_name: string = ''; use_node_name_sharing: bool = false",
     .infer = InferSentencePieceHandle,
     .cpu = SentencePieceHandleCpu},
    {.name = "SentencepieceTokenizeOp",
     .inputs = kSentenceInputs,
     .outputs = "output_values: out_type; output_splits: Tsplits",
     .attrs = kSentenceAttrs,
     .infer = InferSentencePieceTokenize,
     .cpu = SentencePieceTokenizeCpu,
     .traits = kGivesHits},
    {.name = "SentencepieceTokenizeWithOffsetsOp",
     .inputs = kSentenceInputs,
     .outputs = "output_values: out_type; output_splits: Tsplits; output_offset_starts: int64; "
                "output_offset_limits: int64",
     .attrs = kSentenceAttrs,
     .infer = InferSentencePieceTokenize,
     .cpu = SentencePieceTokenizeCpu,
     .traits = kGivesHits},
    {.name = "SentencepieceDetokenizeOp",
     .inputs =
         "sp_handle: resource; input_values: T; input_splits: Tsplits; add_bos: bool; add_eos: bool; reverse: bool",
     .outputs = "output: string",
     .attrs = "T: {int32, string} = int32; Tsplits: {index} = int64",
     .infer = InferSentencePieceDetokenize,
     .cpu = SentencePieceDetokenizeCpu},
    {.name = "SentencepieceVocabSizeOp",
     .inputs = "sp_handle: resource",
     .outputs = "vocab_size: int32",
     .infer = InferScalars,
     .cpu = VocabSizeCpu},
    {.name = "SentencepieceIdToStringOp",
     .inputs = "sp_handle: resource; input: int32",
     .outputs = "values: string",
     .infer = InferEachPiece,
     .cpu = IdToPieceCpu},
    {.name = "SentencepieceStringToIdOp",
     .inputs = "sp_handle: resource; input: string",
     .outputs = "values: int32",
     .infer = InferEachPiece,
     .cpu = PieceToIdCpu},
};

}  // namespace

std::span<const OpDef> SentencepieceOps() { return kOps; }

}  // namespace tensorctl

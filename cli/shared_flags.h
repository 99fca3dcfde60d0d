// The flags that several subcommands have, so that each means the same in all of them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/preprocessing_flags.h"
#include "lib/feeds/feeds.h"
#include "lib/runtime/session.h"

namespace tensorctl::cli {

// How to read a MODEL.
struct ModelFlags {
  std::string signature;
  std::string tags;
  std::string checkpoint;

  void Declare(Flags& flags);
  // `graph_def` is that of LoadOptions.
  Model Load(const std::string& path, Bytes* graph_def = nullptr) const;
};

// Which part of it to use.
struct TensorFlags {
  std::vector<std::string> feeds;
  std::vector<std::string> fetches;
  std::vector<std::string> shapes;
  PreprocessingFlags preprocessing;

  void Declare(Flags& flags);
  void DeclareShapes(Flags& flags);
  std::vector<Feed> Open(const Names& names, std::span<const Endpoint> outputs) const;
};

// How to run it.
struct SessionFlags {
  std::string device = "cpu";
  int64_t threads = 0;
  int64_t seed = 0;
  std::vector<std::string> init;
  bool no_optimize = false;
  bool checks_numerics = false;
  std::string simd;
  std::string precision = "fp32";
  std::vector<std::string> places;
  PassOptions passes;

  void Declare(Flags& flags);
  void DeclareTuning(Flags& flags);  // --no-optimize, --simd, --precision, --place, and the next.
  void DeclarePasses(Flags& flags);
  // Also sets the process's thread count and SIMD target. Warnings are printed.
  SessionOptions Options(const Names& names) const;
  SessionOptions Options(const Names& names, std::span<const Feed> feeds, std::span<const Endpoint> outputs) const;
};

// A model that has been read, with the user's names resolved. Errors name the model.
struct OpenModel {
  OpenModel(const std::string& path, const ModelFlags& model_flags, const TensorFlags& tensor_flags);
  OpenModel(const OpenModel&) = delete;

  Model model;
  Names names;
  std::vector<Endpoint> outputs;
  std::vector<Feed> feeds;
};

}  // namespace tensorctl::cli

// The files in which Keras models come. Each is lowered to ordinary ops, with its weights as constants.
#pragma once

#include <memory>

#include "lib/formats/load_model.h"
#include "lib/formats/model_file.h"

namespace tensorctl {

// HDF5, from Keras 1 on. One that holds only weights is refused.
bool IsKerasHdf5(const ModelFile& file);
void ReadKerasHdf5(const ModelFile& file, const LoadOptions& options, Model& model);

// A zipped .keras file.
bool IsKerasArchive(const ModelFile& file);
void ReadKerasArchive(const ModelFile& file, const LoadOptions& options, Model& model);

// An architecture, or the config.json of an unzipped .keras file. Its weights are beside it, or in the checkpoint.
bool IsKerasJson(const ModelFile& file);
void ReadKerasJson(const ModelFile& file, const LoadOptions& options, Model& model);

bool IsTfjsLayersModel(const ModelFile& file);
void ReadTfjsLayersModel(const ModelFile& file, const LoadOptions& options, Model& model);

// The weights of an HDF5 file that has no model, by their paths. Null for any other file.
std::shared_ptr<const Checkpoint> OpenKerasWeights(const std::string& path);

}  // namespace tensorctl

#include "lib/formats/readers.h"

#include "lib/formats/checkpoint/attach_checkpoint.h"
#include "lib/formats/keras/read_keras.h"
#include "lib/formats/onnx/read_onnx.h"
#include "lib/formats/proto/read_proto.h"
#include "lib/formats/scoped/scoped_json.h"
#include "lib/formats/tfjs.h"
#include "lib/formats/tflite/read_tflite.h"

namespace tensorctl {
namespace {

// A format with a magic number belongs first: protobuf has none, so its probes can only guess.
constexpr ModelReader kReaders[] = {
    {IsTflite, ReadTflite},
    {IsKerasHdf5, ReadKerasHdf5},
    {IsKerasArchive, ReadKerasArchive},
    {IsOnnxModel, ReadOnnx},
    {IsSavedModel, ReadSavedModel, AttachVariablesFolder, "saved_model.pb saved_model.pbtxt"},
    {IsKerasJson, ReadKerasJson},
    {IsTfjsLayersModel, ReadTfjsLayersModel},
    {IsScopedJson, ReadScopedJson, AttachNamedCheckpoint},
    {IsTfjsModel, ReadTfjsModel, AttachNamedCheckpoint, "model.json"},
    {IsMetaGraph, ReadMetaGraph, AttachTrainingCheckpoint, "export.meta"},
    {IsGraphDef, ReadGraphDef, AttachTrainingCheckpoint},
};

}  // namespace

std::span<const ModelReader> ModelReaders() { return kReaders; }

}  // namespace tensorctl

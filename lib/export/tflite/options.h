#pragma once

#include <tflite_generated.h>

#include "lib/export/target_model.h"

namespace tensorctl::exporter::to_tflite {

namespace schema = tflite::schema;

struct OperatorOptions {
  schema::Options type = schema::Options::NONE;
  flatbuffers::Offset<void> table;
};

// From the node's attributes, its bodies and the dtypes of its tensors.
OperatorOptions AddOptions(flatbuffers::FlatBufferBuilder& builder, const TargetModel& model, const TargetNode& node);

schema::Builtin BuiltinNamed(std::string_view op);
schema::TensorType TensorTypeOf(DType dtype);

}  // namespace tensorctl::exporter::to_tflite

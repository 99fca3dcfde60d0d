#include "tests/fuzz/model_uses.h"

#include "lib/convert/convert.h"
#include "lib/export/export.h"
#include "lib/formats/write_graph.h"
#include "lib/inspect/drawing.h"
#include "lib/inspect/views.h"
#include "tests/fuzz/targets.h"

namespace tensorctl {

void Study(const Model& model) {
  Accepts([&] { EncodeGraphDef(model); });
  const Names names(model);
  Examination examination = Examine(names, names.Outputs({}), {});
  CheckThoroughly(names, "", examination);
  Inspection inspection;
  const std::vector<Cost> costs = CostsByNode(examination);
  AddOverview(names, examination, costs, {}, inspection);
  AddLayers(model, examination.flow, costs, inspection);
  AddScopes(examination.flow, costs, 2, inspection);
  DrawAsDot(examination, 0);
  EncodeGraphDef(Convert(names, {.optimizes = true, .repairs = true, .warn = [](const auto&) {}}));
}

std::string Exported(const Model& model, ExportFormat format) {
  const auto ignore = [](const auto& /*warning*/) {};
  const Names original(model);
  const Model frozen = exporter::FreezeForExport(original, {.outputs = original.Outputs({}), .warn = ignore});
  const Names names(frozen);
  const std::vector<Endpoint> outputs = names.Outputs({});
  std::vector<Feed> feeds;
  AddNeededInputs(names, outputs, feeds);
  return exporter::Export(frozen, InputsOf(feeds), outputs, {.format = format, .warn = ignore}).encoded().file;
}

void Compute(const Model& model) {
  const Names names(model);
  const std::vector<Endpoint> outputs = names.Outputs({});
  std::vector<Feed> feeds;
  AddNeededInputs(names, outputs, feeds);
  Session session(model, {.inputs = TensorsOf(InputsOf(feeds)), .outputs = TensorsOf(outputs)});
  session.Run(FeedValues(feeds, session.inputs(), 0));
}

}  // namespace tensorctl

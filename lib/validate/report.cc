#include "lib/validate/report.h"

#include <algorithm>
#include <cctype>

#include "lib/base/text.h"
#include "lib/codecs/json_text.h"

namespace tensorctl {
namespace {

struct Rule {
  std::string_view code;
  std::string_view summary;
};

constexpr Rule kRules[] = {
    {"unreadable", "The model cannot be read, or lacks a name that was asked for"},
    {"unknown-name", "A tensor that was asked for does not exist"},
    {"bad-feed", "A feed or a --shape does not fit its input"},
    {"dangling-input", "A node's input does not exist"},
    {"cycle", "A node depends on itself outside any loop"},
    {"bad-loop", "The nodes of a loop do not form one"},
    {"bad-node", "A node's inputs or attributes do not fit its op"},
    {"unknown-attribute", "A node has an attribute that its op lacks"},
    {"dtype-mismatch", "A node's inputs have the wrong dtypes"},
    {"unsupported-op", "The outputs need an op that is not supported"},
    {"unsupported-dtype", "The outputs need a dtype that is not supported"},
    {"unused-unsupported-op", "An op that the outputs do not need is not supported"},
    {"broken-signature", "A signature names a tensor that does not exist"},
    {"signature-mismatch", "A signature misstates an output's dtype or shape"},
    {"missing-asset", "An asset file is missing"},
    {"shape-mismatch", "A node's inputs have shapes or values that it rejects"},
    {"reshape-mixes-axes", "A Reshape stands where a Transpose was probably meant"},
    {"outer-broadcast", "A column and a vector broadcast to a square"},
    {"illegal-name", "A node's name is not one that TensorFlow allows"},
    {"duplicate-name", "Two nodes have one name"},
    {"names-differ-in-case", "Two nodes' names differ only in case"},
    {"name-pattern", "A node's name does not match --name-pattern"},
    {"unshared-variable", "A variable looks like an unintended copy of another"},
    {"missing-checkpoint", "The graph has a saver, but no checkpoint"},
    {"checkpoint-lacks-variable", "A variable is not in the checkpoint"},
    {"checkpoint-mismatch", "A variable has another dtype or shape in the checkpoint"},
    {"foreign-checkpoint", "The checkpoint was saved from variables of other names"},
    {"training-mode", "A batch norm is in training mode"},
    {"dropout-active", "Dropout is on"},
    {"fixed-batch-size", "Only one batch size runs"},
    {"non-finite-weights", "Weights hold NaN or infinity"},
    {"file-access", "An op reads or writes files"},
};

const char* NameOf(Severity severity) { return severity == Severity::kError ? "error" : "warning"; }

std::string UriOf(std::string_view path) {
  std::string uri = path.starts_with('/') ? "file://" : "";
  for (unsigned char byte : path) {
    const bool is_plain = std::isalnum(byte) != 0 || std::string_view("/-._~").find(byte) != std::string_view::npos;
    uri += is_plain ? std::string(1, byte) : fmt::format("%{:02X}", byte);
  }
  return uri;
}

std::string Member(std::string_view key, std::string_view json) { return JsonObject().Add(key, json).Text(); }
std::string ListOfOne(const std::string& json) { return '[' + json + ']'; }

std::string SarifResult(const Report& report, Finding finding) {
  JsonObject physical;
  physical.Add("artifactLocation", Member("uri", JsonString(UriOf(report.file))));
  if (finding.line > 0) physical.Add("region", Member("startLine", std::to_string(std::exchange(finding.line, 0))));
  JsonObject location;
  location.Add("physicalLocation", physical.Text());
  if (!finding.node.empty())
    location.Add("logicalLocations", ListOfOne(Member("fullyQualifiedName", JsonString(finding.node))));
  JsonObject result;
  result.AddString("ruleId", finding.code).AddString("level", NameOf(finding.severity));
  result.Add("message", Member("text", JsonString(ToString(finding))));
  return result.Add("locations", ListOfOne(location.Text())).Text();
}

}  // namespace

bool IsFindingCode(std::string_view code) { return std::ranges::count(kRules, code, &Rule::code) > 0; }

std::string TensorsJson(std::span<const ExaminedTensor> tensors) {
  std::vector<std::string> items;
  for (const auto& [endpoint, info, quantization] : tensors) {
    JsonObject item;
    item.AddString("name", endpoint.name).AddString("tensor", endpoint.tensor).AddString("dtype", ToString(info.dtype));
    item.Add("shape", JsonShape(info.shape));
    if (quantization && !quantization->is_per_channel())
      item.Add("scale", JsonTensor(Tensor::Scalar(quantization->scale())))
          .Add("zero_point", std::to_string(quantization->zero_point()));
    items.push_back(item.Text());
  }
  return JsonList(items);
}

std::string TensorsText(std::span<const ExaminedTensor> inputs, std::span<const ExaminedTensor> outputs) {
  size_t width = 0;
  for (const auto& tensors : {inputs, outputs}) {
    for (const ExaminedTensor& tensor : tensors) width = std::max(width, tensor.endpoint.name.size());
  }
  std::string text;
  for (const auto& [role, tensors] : {std::pair("input ", inputs), std::pair("output", outputs)}) {
    for (const auto& [endpoint, info, quantization] : tensors) {
      const bool is_key = TensorName::Parse(endpoint.name) != TensorName::Parse(endpoint.tensor);
      text += PrintableLine(fmt::format("  {}  {:{}}  {} {}{}{}", role, endpoint.name, width, info.dtype, info.shape,
                                        quantization ? ", " + ToString(*quantization) : "",
                                        is_key ? "  (" + endpoint.tensor + ')' : ""));
    }
  }
  return text;
}

std::string ReportText(const Report& report) {
  std::string text = PrintableLine(fmt::format("{}: {}", report.model, report.ok ? "ok" : "not ok"));
  text += TensorsText(report.inputs, report.outputs);
  for (const Finding& finding : report.findings) {
    text += PrintableLine(fmt::format("  {}: {} [{}]", NameOf(finding.severity), ToString(finding), finding.code));
  }
  return text;
}

std::string ReportJson(const Report& report) {
  std::vector<std::string> findings;
  for (const Finding& finding : report.findings) {
    JsonObject item;
    item.AddString("severity", NameOf(finding.severity))
        .AddString("code", finding.code)
        .AddString("node", finding.node);
    if (finding.line > 0) item.AddNumber("line", finding.line);
    findings.push_back(item.AddString("message", finding.message).Text());
  }
  JsonObject object;
  object.AddString("model", report.model).AddBool("ok", report.ok);
  object.Add("inputs", TensorsJson(report.inputs)).Add("outputs", TensorsJson(report.outputs));
  return object.Add("findings", JsonList(findings)).Text() + '\n';
}

std::string ReportSarif(std::span<const Report> reports) {
  std::vector<std::string> rules;
  for (const Rule& rule : kRules) {
    rules.push_back(JsonObject()
                        .AddString("id", rule.code)
                        .Add("shortDescription", Member("text", JsonString(rule.summary)))
                        .Text());
  }
  std::vector<std::string> results;
  for (const Report& report : reports) {
    for (const Finding& finding : report.findings) results.push_back(SarifResult(report, finding));
  }
  const std::string driver = JsonObject().AddString("name", "tensorctl").Add("rules", JsonList(rules)).Text();
  const std::string run = JsonObject().Add("tool", Member("driver", driver)).Add("results", JsonList(results)).Text();
  return JsonObject().AddString("version", "2.1.0").Add("runs", ListOfOne(run)).Text() + '\n';
}

}  // namespace tensorctl

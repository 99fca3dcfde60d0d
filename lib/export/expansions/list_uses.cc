#include "lib/export/expansions/list_uses.h"

#include <set>

#include "lib/export/idioms/loops.h"

namespace tensorctl::exporter {
namespace {

class ListFollower {
 public:
  ListUses uses;

  // Returns the flow's outputs that are the list. `caller` has the flow as a body, or is null.
  std::set<int> Follow(const FlowIndex& index, Port start, const NodeView* caller) {
    std::set<int> results;
    std::set<Port> seen;
    for (std::vector<Port> work = {start}; !work.empty();) {
      const Port port = work.back();
      work.pop_back();
      if (!seen.insert(port).second) continue;
      for (const FlowIndex::Use use : index.UsesOf(port)) {
        if (use.node == FlowIndex::kResult) {
          results.insert(use.slot);
          continue;
        }
        for (const int output : Visit({index, use.node}, use.slot, caller)) work.push_back({use.node, output});
      }
    }
    return results;
  }

 private:
  // Returns the node's outputs that are the list.
  std::set<int> Visit(const NodeView& node, int slot, const NodeView* caller) {
    if (node.Is(OpRole::kLoop, OpRole::kBranch)) return VisitBodies(node, slot);
    if (node.Is(ops::kIdentity, ops::kIdentityN)) return {slot};
    if (node.Is(ops::kTensorListSetItem, ops::kTensorListPushBack) && slot == 0) {
      const bool pushes = node.Is(ops::kTensorListPushBack);
      const Shape& item = node.shape(node.input_count() - 1);
      const std::optional<int> index = pushes ? std::nullopt : node.index().ArgumentAt(node.port(1));
      uses.written = CommonShape(uses.written.value_or(item), item);
      ++uses.writers;
      uses.grows = uses.grows || pushes || node.attrs().Bool("resize_if_index_out_of_bounds");
      uses.is_written_by_steps = uses.is_written_by_steps && index && caller != nullptr && caller->Is(OpRole::kLoop) &&
                                 IsCounter(*caller, *index);
      return {0};
    }
    bool& use = node.Is(ops::kTensorListGetItem, ops::kTensorListGather) ? uses.has_items_read
                : node.Is(ops::kTensorListConcatV2)                      ? uses.is_concatenated
                                                                         : uses.is_measured;
    if (&use == &uses.is_measured && !node.Is(ops::kTensorListStack, ops::kTensorListLength))
      FailUnsupported("its list goes to {}, which cannot be written", node.node().stated_op());
    use = true;
    return {};
  }

  std::set<int> VisitBodies(const NodeView& node, int slot) {
    const bool is_loop = node.Is(OpRole::kLoop);
    const int argument = is_loop ? slot : slot - 1;
    std::set<int> results;
    for (size_t k = 0; k < node.node().bodies.size(); ++k) {
      const FlowIndex body(*node.node().bodies[k]);
      const std::set<int> found = Follow(body, {body.flow().inputs.at(argument), 0}, &node);
      if (is_loop ? k == 1 && found != std::set{slot} : k > 0 && found != results)
        FailUnsupported("its list takes the place of another in {}", node.node().name);
      results = found;
    }
    return results;
  }
};

}  // namespace

ListUses FollowList(const NodeView& maker) {
  ListFollower follower;
  if (!follower.Follow(maker.index(), {maker.number(), 0}, nullptr).empty())
    FailUnsupported("its list leaves the function that makes it");
  return follower.uses;
}

}  // namespace tensorctl::exporter

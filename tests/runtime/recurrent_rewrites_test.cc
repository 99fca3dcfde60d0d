// Recurrent networks: that their steps fuse, and that a loop's values are right although it reuses their tensors.
#include <gmock/gmock.h>

#include "tests/runtime/rewrite_test.h"

namespace tensorctl {
namespace {

class RecurrentRewrites : public RewriteTest {
 protected:
  std::string Enter(const std::string& value, bool is_constant = true) {
    return Op("Enter", {value}, {{"frame_name", Text("loop")}, {"is_constant", is_constant}});
  }

  // The values after so many steps. `body` makes the next ones of the step's number and the present ones.
  Names Loop(int32_t count, const Names& first, const std::function<Names(const std::string&, const Names&)>& body) {
    const std::string step = Op("Merge", {Enter(Int(0), false), "next_step"});
    const std::string goes_on = Op("LoopCond", {Op("Less", {step, Enter(Int(count))})});
    const std::string index = Op("Switch", {step, goes_on}) + ":1";
    Op("NextIteration", {Op("AddV2", {index, Enter(Int(1))})}, {}, "next_step");
    Names present;
    Names last;
    for (size_t k = 0; k < first.size(); ++k) {
      const std::string sides =
          Op("Switch", {Op("Merge", {Enter(first[k], false), "next" + std::to_string(k)}), goes_on});
      present.push_back(sides + ":1");
      last.push_back(Op("Exit", {sides}));
    }
    const Names next = body(index, present);
    for (size_t k = 0; k < next.size(); ++k) Op("NextIteration", {next[k]}, {}, "next" + std::to_string(k));
    return last;
  }

  std::string Dense(const std::string& x, int64_t from, int64_t to) {
    return Op("BiasAdd", {Op("MatMul", {x, Const(random_.Floats({from, to}, -0.2F, 0.2F))}), Weights({to})});
  }
};

TEST_F(RecurrentRewrites, ALoopsInputMatMulAndItsBiasMoveOutOfIt) {
  const std::string any_shape = Int(-1);
  const std::string inputs = Op("TensorListFromTensor", {Fed({5, 2, 4}), any_shape});
  const Names last = Loop(5, {Weights({2, 3})}, [&](const std::string& index, const Names& state) {
    const std::string item =
        Op("TensorListGetItem", {Enter(inputs), index, any_shape}, {{"element_dtype", DType::kFloat32}});
    const std::string sums = Op("BiasAdd", {Op("MatMul", {item, Enter(Weights({4, 3}))}), Enter(Weights({3}))});
    return Names{Op("Tanh", {Op("AddV2", {state[0], sums})})};
  });
  EXPECT_THAT(StepsFor(last), testing::IsSupersetOf({"@Dense", "While"}));
}

TEST_F(RecurrentRewrites, AnLstmOfAnyWidthAndBatchIsOneStep) {
  for (const int64_t rows : {1, 2, 13, 70}) {
    for (const int64_t width : {1, 20, 64, 150}) {
      std::string state = Fed({rows, width});
      std::string output = Fed({rows, width});
      for (int step = 0; step < 2; ++step) {
        const std::string gates = Op("Split", {Int(1), Dense(output, width, 4 * width)}, {{"num_split", int64_t{4}}});
        const std::string kept = Op("Mul", {state, Op("Sigmoid", {Op("AddV2", {gates + ":2", Weights({width})})})});
        state = Op("AddV2", {kept, Op("Mul", {Op("Sigmoid", {gates}), Op("Tanh", {gates + ":1"})})});
        output = Op("Mul", {Op("Tanh", {state}), Op("Sigmoid", {gates + ":3"})});
      }
      EXPECT_EQ(StepsFor({output, state}), Names(2, "@Cell")) << rows << " by " << width;
    }
  }
}

TEST_F(RecurrentRewrites, AMaskedGruWhoseGatesAreSlicesIsOneStep) {
  for (const int32_t width : {5, 48, 100}) {
    const std::string state = Fed({3, width});
    const std::string inputs = Fed({3, 3 * width});
    const std::string sums = Dense(state, width, 3 * width);
    const auto gate = [&](const std::string& all, int32_t k) {
      return Op("StridedSlice", {all, Vector({0, k * width}), Vector({3, (k + 1) * width}), Vector({1, 1})});
    };
    const auto opened = [&](int32_t k) { return Op("Sigmoid", {Op("AddV2", {gate(inputs, k), gate(sums, k)})}); };
    const std::string update = opened(0);
    const std::string candidate = Op("Tanh", {Op("AddV2", {gate(inputs, 2), Op("Mul", {opened(1), gate(sums, 2)})})});
    const std::string next =
        Op("AddV2", {Op("Mul", {update, state}), Op("Mul", {Op("Sub", {Const(1), update}), candidate})});
    const std::string mask = Input("mask" + std::to_string(width), DType::kBool);
    feeds_[mask] = Tensor::Zeros(DType::kBool, {3, 1});
    feeds_[mask].mutable_data<bool>()[1] = true;
    const std::string masked = Op("SelectV2", {Op("Tile", {mask, Vector({1, width})}), next, state});
    EXPECT_EQ(StepsFor({masked}), (Names{"Cast", "@Cell"})) << width;
  }
}

TEST_F(RecurrentRewrites, ACellCannotWaitForItsOwnResult) {
  const std::string gates = Op("Split", {Int(1), Dense(Fed({2, 4}), 4, 128)}, {{"num_split", int64_t{2}}});
  const std::string candidate = Op("MatMul", {Op("Sigmoid", {gates}), Weights({64, 64})});
  EXPECT_THAT(StepsFor({Op("Mul", {candidate, gates + ":1"})}), testing::Contains("Split"));
}

// Values swap places, share a tensor, stay as they are, become a constant and are kept in a list.
TEST_F(RecurrentRewrites, ALoopWritesOverNoTensorThatIsStillHeld) {
  const std::string x = Input("x");
  feeds_[x] = Tensor::Vector<float>({1, 2});
  const AttrMap floats = {{"element_dtype", DType::kFloat32}};
  const std::string list = Op("TensorListReserve", {Vector({2}), Int(6)}, floats);
  const Names last = Loop(6, {x, x, x, x, x, list}, [&](const std::string& index, const Names& was) {
    const std::string sum = Op("AddV2", {was[0], was[1]});
    return Names{sum,
                 was[0],
                 sum,
                 was[3],
                 Enter(Const(Tensor::Vector<float>({7, 7}))),
                 Op("TensorListSetItem", {was[5], index, Op("Identity", {was[2]})}, floats)};
  });
  Names fetches = last;
  fetches.back() = Op("TensorListStack", {last.back(), Vector({2})}, floats);
  const std::vector<std::vector<float>> want = {{21, 42}, {13, 26}, {21, 42},
                                                {1, 2},   {7, 7},   {1, 2, 2, 4, 3, 6, 5, 10, 8, 16, 13, 26}};
  const std::vector<Tensor> got = Fetch(feeds_, fetches);
  for (size_t k = 0; k < want.size(); ++k) EXPECT_THAT(got[k].values<float>(), testing::ElementsAreArray(want[k])) << k;
  EXPECT_THAT(feeds_[x].values<float>(), testing::ElementsAre(1, 2));
  EXPECT_THAT(StepsFor(fetches), testing::Contains("While"));
}

}  // namespace
}  // namespace tensorctl

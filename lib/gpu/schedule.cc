#include "lib/gpu/schedule.h"

#include <algorithm>

namespace tensorctl {
namespace {

class Scheduler {
 public:
  Scheduler(const FloatProgram& program, int input_count, const std::map<int, int>& given)
      : program_(program), input_count_(input_count), given_(given), heights_(input_count + program.size()) {
    for (int value = input_count; value < std::ssize(heights_); ++value) {
      if (IsRead(value)) continue;
      for (const int argument : ArgumentsOf(value)) heights_[value] = std::max(heights_[value], heights_[argument] + 1);
    }
  }

  std::optional<std::vector<gpu::Step>> Run(int result) {
    if (IsRead(result)) return {{{.function = FloatFunction::kIdentity, .first = SourceOf(result, 0)}}};
    Order(result);
    std::vector<gpu::Step> steps;
    for (int time = 0; time < std::ssize(order_); ++time) {
      const std::vector<int> arguments = ArgumentsOf(order_[time]);
      gpu::Step& step = steps.emplace_back(gpu::Step{program_[order_[time] - input_count_].function});
      step.first = SourceOf(arguments[0], time);
      if (arguments.size() > 1) step.second = SourceOf(arguments[1], time);
      if (!IsNeededAfter(order_[time], time + 1)) continue;
      // The next step finds its own predecessor's result without a register.
      int* const place = std::ranges::find_if(held_, [&](int value) { return !IsNeededAfter(value, time); });
      if (place == std::end(held_)) return std::nullopt;
      *place = order_[time];
      step.kept_in = static_cast<int8_t>(place - held_);
    }
    return steps;
  }

 private:
  bool IsRead(int value) const { return value < input_count_ || given_.contains(value); }

  std::vector<int> ArgumentsOf(int value) const {
    const FloatInstruction& instruction = program_[value - input_count_];
    return IsBinary(instruction.function) ? std::vector{instruction.first, instruction.second}
                                          : std::vector{instruction.first};
  }

  // Depth first, and the taller argument before the other, which keeps the fewest values waiting.
  void Order(int value) {
    if (IsRead(value) || std::ranges::count(order_, value) > 0) return;
    std::vector<int> arguments = ArgumentsOf(value);
    if (heights_[arguments.back()] > heights_[arguments.front()]) std::ranges::reverse(arguments);
    for (const int argument : arguments) Order(argument);
    order_.push_back(value);
  }

  bool IsNeededAfter(int value, int time) const {
    for (int later = time + 1; later < std::ssize(order_); ++later) {
      if (std::ranges::count(ArgumentsOf(order_[later]), value) > 0) return true;
    }
    return false;
  }

  gpu::Source SourceOf(int value, int time) const {
    if (IsRead(value))
      return {gpu::Source::kInput, static_cast<uint8_t>(value < input_count_ ? value : given_.at(value))};
    if (value == order_[time - 1]) return {};
    return {gpu::Source::kRegister, static_cast<uint8_t>(std::ranges::find(held_, value) - held_)};
  }

  const FloatProgram& program_;
  const int input_count_;
  const std::map<int, int>& given_;
  std::vector<int> heights_;  // By value.
  std::vector<int> order_;
  int held_[gpu::kRegisters] = {-1, -1, -1, -1};
};

}  // namespace

std::optional<std::vector<gpu::Step>> Schedule(const FloatProgram& program, int input_count, int result,
                                               const std::map<int, int>& given) {
  return Scheduler(program, input_count, given).Run(result);
}

}  // namespace tensorctl

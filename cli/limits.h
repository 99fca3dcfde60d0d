// --timeout and --max-memory. They hold for the whole process, so reading a model counts as running it does.
#pragma once

#include <string>

#include "cli/command.h"

namespace tensorctl::cli {

class LimitFlags {
 public:
  void Declare(Flags& flags);
  // From now on, the process ends with kResourceFailed when it passes a limit.
  void Enforce() const;

 private:
  std::string seconds_;
  std::string size_;
};

// A subcommand with those two flags added.
template <class Base>
class Limited : public Base {
 public:
  void Declare(Flags& flags) override {
    Base::Declare(flags);
    limits_.Declare(flags);
  }

  ExitStatus Run() override {
    limits_.Enforce();
    return Base::Run();
  }

 private:
  LimitFlags limits_;
};

}  // namespace tensorctl::cli

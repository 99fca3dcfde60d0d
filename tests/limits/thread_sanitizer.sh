#!/usr/bin/env bash
# Runs a command, by default the tests that use threads, with build-tsan built and a oneTBB that ThreadSanitizer can see
# into, since the system's hides its hand-overs between threads. Needs Debian's source packages, and dpkg-dev.
# usage: tests/limits/thread_sanitizer.sh [COMMAND...]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
work=$PWD/build-tsan/onetbb

if [[ ! -d $work/installed ]]; then
  mkdir -p "$work/lists/partial"
  # The system's own sources, as deb-src, without changing its settings.
  apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Component: main' 'Identifier: Packages' \
    "Origin: $(dpkg-vendor --query Vendor)" | sort -u >"$work/sources.list"
  apt=(apt-get -qq -o "Dir::Etc::sourcelist=$work/sources.list" -o Dir::Etc::sourceparts=-
    -o "Dir::State::lists=$work/lists" -o "Dir::Cache=$work")
  "${apt[@]}" update
  (cd "$work" && "${apt[@]}" source onetbb)
  cmake -S "$work"/onetbb-*/ -B "$work/build" -G Ninja -DTBB_SANITIZE=thread -DTBB_TEST=OFF -DTBB_STRICT=OFF \
    -DTBBMALLOC_BUILD=OFF -DTBB_DISABLE_HWLOC_AUTOMATIC_SEARCH=ON -DCMAKE_INSTALL_LIBDIR=lib
  cmake --build "$work/build"
  cmake --install "$work/build" --prefix "$work/installed"
fi

PRESET=tsan ./dev build
reports=$(mktemp -d)
# libzip calls mktime, which glibc guards with a lock that ThreadSanitizer does not see.
echo race:tzset_internal >"$reports/suppressions"
export LD_LIBRARY_PATH=$work/installed/lib
export TSAN_OPTIONS="log_path=$reports/report suppressions=$reports/suppressions allocator_may_return_null=1"
threaded='Each.*:Bench.*:Parallel.*:Sessions.*:ThreadCounts.*:*Rewrites.*:Tables.*:Stopping.Timeout*:Stopping.Signals*'
(($# > 0)) || set -- build-tsan/tensorctl_tests "--gtest_filter=$threaded-*FiftyKills"
status=0
"$@" || status=$?
# A race in a program that a test starts is found here, whatever the test made of its status.
if grep -rl 'WARNING: ThreadSanitizer' "$reports"; then exit 1; fi
rm -r "$reports"
exit "$status"

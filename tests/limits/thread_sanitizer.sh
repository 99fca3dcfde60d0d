#!/usr/bin/env bash
# Runs a command, by default the tests that use threads, with build-tsan built.
# usage: tests/limits/thread_sanitizer.sh [COMMAND...]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

PRESET=tsan ./dev build
reports=$(mktemp -d)
# libzip calls mktime, which glibc guards with a lock that ThreadSanitizer does not see.
echo race:tzset_internal >"$reports/suppressions"
export TSAN_OPTIONS="log_path=$reports/report suppressions=$reports/suppressions allocator_may_return_null=1"
threaded='Each.*:Bench.*:Parallel.*:Sessions.*:ThreadCounts.*:*Rewrites.*:Tables.*:Stopping.Timeout*:Stopping.Signals*'
(($# > 0)) || set -- build-tsan/tensorctl_tests "--gtest_filter=$threaded-*FiftyKills"
status=0
"$@" || status=$?
# A race in a program that a test starts is found here, whatever the test made of its status.
if grep -rl 'WARNING: ThreadSanitizer' "$reports"; then exit 1; fi
rm -r "$reports"
exit "$status"

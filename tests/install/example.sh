#!/usr/bin/env bash
# Runs the README's example with an installed tensorctl, from the installed copy of its files.
# usage: tests/install/example.sh PREFIX
set -euo pipefail
prefix=${1:?usage: $0 PREFIX}
cd "$prefix/share/doc/tensorctl"
"$prefix/bin/tensorctl" --version
"$prefix/bin/tensorctl" run testdata/shapes/model.pb --feed testdata/shapes/triangle.json --expect testdata/shapes/expected.json

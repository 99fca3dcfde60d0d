#!/usr/bin/env bash
# Runs the README's example with an installed tensorctl, from the installed copy of its files.
# usage: tests/install/example.sh PREFIX
set -euo pipefail
prefix=${1:?usage: $0 PREFIX}
cd "$prefix/share/doc/tensorctl"
"$prefix/bin/tensorctl" --version
"$prefix/bin/tensorctl" run testdata/shapes/model.pb --feed testdata/shapes/triangle.json --expect testdata/shapes/expected.json

# These two load a library that the program is not linked with.
tar -czf - -C testdata/shapes model.pb |
  "$prefix/bin/tensorctl" run - --feed testdata/shapes/triangle.json --expect testdata/shapes/expected.json
damaged='node { name: "s" op: "SentencepieceOp" attr { key: "model" value { s: "x" } } }
  node { name: "size" op: "SentencepieceVocabSizeOp" input: "s" }'
[[ $("$prefix/bin/tensorctl" run - <<<"$damaged" 2>&1) == *"the SentencePiece model is invalid"* ]]

# The packages have Arrow.
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
"$prefix/bin/tensorctl" run testdata/shapes/model.pb --each testdata/shapes/drawings --channels gray --output "$scratch/a.parquet"
"$prefix/bin/tensorctl" diff "$scratch/a.parquet" "$scratch/a.parquet"

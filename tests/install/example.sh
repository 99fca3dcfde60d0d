#!/usr/bin/env bash
# Runs an installed tensorctl on the installed copy of the examples: the README's, a Keras file, a TFLite file, a Parquet job,
# and something for each library that is opened on first use, except Snappy. Needs only bash and coreutils.
# usage: tests/install/example.sh PREFIX [COMMAND]
set -euo pipefail
prefix=${1:?usage: $0 PREFIX [COMMAND]}
tensorctl=${2:-$prefix/bin/tensorctl}
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$prefix/share/doc/tensorctl/testdata"

# usage: expect STATUS TEXT ARGUMENT...
expect() {
  local printed status=0
  printed=$("$tensorctl" "${@:3}" 2>&1) || status=$?
  [[ $status == "$1" && $printed == *"$2"* ]] && return
  printf 'tensorctl %s\nshould print %s with status %s, but had status %s:\n%s\n' "${*:3}" "$2" "$1" "$status" "$printed" >&2
  exit 1
}

# Writes a model of one op, and prints its path. usage: model OP DTYPE SHAPE
model() {
  local path=$scratch/$1.json
  printf '{"tensorctl_graph": 1, "outputs": {"y": "y"}, "nodes": [{"id": "x", "op": "placeholder", "dtype": "%s", "shape": %s},
    {"id": "y", "op": "%s", "inputs": ["x"]}]}' "$2" "$3" "$1" >"$path"
  echo "$path"
}

"$tensorctl" --version
expect 0 "" run shapes/model.pb --feed shapes/triangle.json --expect shapes/expected.json
expect 0 '[[6.0]]' run keras/running_sum.keras --feed '[[[1], [2], [3]]]'
expect 0 '[[0.5003' run keras/tagger.h5 --feed '[[3, 1, 4, 0]]'
expect 0 '"green"' run tflite/colours_int8.tflite --feed tflite/green.json --top-k 1

negate=$(model Neg float32 '[null, 2]')
expect 0 "2 items done" run "$negate" --each data/rows.csv.zst --output "$scratch/rows.parquet"
expect 0 "[5.0, 3.0]" run "$negate" --each "$scratch/rows.parquet"

expect 0 "2 items done" run "$(model Abs float32 '[]')" --each data/items.tar.gz
expect 0 "14 items done" run "$(model Shape float32 '[1, null, null, 3]')" --each data/pictures
expect 0 "[1, 4, 6, 3]" run "$(model Shape float32 '[1, null, null, 3]')" --feed data/exif8.jpg
expect 0 "6 items done" run "$(model Shape float32 '[null]')" --each data/clips --sample-rate 4000

# LAPACK takes over from 16 by 16. This matrix has 4 on its diagonal.
rows=()
for i in {0..15}; do
  row=(0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0)
  row[i]=4
  rows+=("[$(IFS=, && echo "${row[*]}")]")
done
expect 0 "[[0.25, " run "$(model MatrixInverse float64 '[16, 16]')" --feed "[$(IFS=, && echo "${rows[*]}")]"

expect 3 "the SentencePiece model is invalid" run - <<'END'
node { name: "s" op: "SentencepieceOp" attr { key: "model" value { s: "x" } } }
node { name: "size" op: "SentencepieceVocabSizeOp" input: "s" }
END
echo "the examples ran"

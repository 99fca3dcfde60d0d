#!/usr/bin/env bash
# Installs the wheel in each way that Python's users do, in a scratch folder, and tries the pre-commit hook with it.
# The hook comes from the last commit. Downloads pyarrow, uv, pipx and pre-commit.
# usage: ./dev wheel && tests/install/wheel.sh build/packages/*.whl
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
wheel=$(realpath "${1:?usage: $0 WHEEL}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() { echo "$*" >&2 && exit 1; }

python3 -m venv tools
tools/bin/pip install --quiet pipx pre-commit uv

echo "== a virtual environment that also has pyarrow"
python3 -m venv venv
venv/bin/pip install --quiet --no-index "$wheel"
venv/bin/pip install --quiet pyarrow
[[ $(head -c 4 venv/bin/tensorctl) == $'\x7fELF' ]] || fail "the command is not the program itself"
"$here/example.sh" "$work/venv"
examples=$work/venv/share/doc/tensorctl/testdata
venv/bin/tensorctl run "$examples/shapes/model.pb" --each "$examples/shapes/drawings" --output labels.parquet
venv/bin/python -c 'import pyarrow.parquet; assert pyarrow.parquet.read_table("labels.parquet").num_rows > 0'

echo "== each library loads, and needs only the wheel and what every manylinux system has"
for library in "$work"/venv/libexec/tensorctl/*.so*; do
  outside=$(ldd -r "$library" 2>&1 | grep -vE "=> $work/venv/|vdso|ld-linux|lib(c|m|mvec|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so" || true)
  [[ -z $outside ]] || fail "$library: $outside"
done

echo "== the pre-commit hook"
git init --quiet project
cp "$examples"/{shapes/model.pb,keras/tagger.keras,tflite/colours.tflite,shapes/labels.txt} project/
hook() { (cd project && git add . && PATH=$work/venv/bin:$PATH PRE_COMMIT_HOME=$work/cache ../tools/bin/pre-commit try-repo "$here/../.." --all-files); }
hook
head -c 100 project/model.pb >project/cut.pb
if printed=$(hook) || [[ $printed != *cut.pb* ]]; then fail "the hook did not name a damaged model: $printed"; fi

echo "== uninstalling"
venv/bin/pip uninstall --quiet --yes tensorctl
[[ -z $(find venv -path '*tensorctl*' -type f) ]] || fail "files are left behind"
venv/bin/python -c 'import pyarrow.parquet'

echo "== pip install --user"
PYTHONUSERBASE=$work/user PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --quiet --no-warn-script-location --user "$wheel"
"$here/example.sh" "$work/user"

echo "== pipx and uv, which link to the command"
PIPX_HOME=$work/pipx PIPX_BIN_DIR=$work/pipx/bin PIPX_MAN_DIR=$work/pipx/man tools/bin/pipx install --quiet "$wheel"
"$here/example.sh" "$work/pipx/venvs/tensorctl" "$work/pipx/bin/tensorctl"
UV_TOOL_DIR=$work/uv UV_TOOL_BIN_DIR=$work/uv-bin tools/bin/uv tool install --quiet --no-cache --offline "$wheel"
"$here/example.sh" "$work/uv/tensorctl" "$work/uv-bin/tensorctl"
echo passed

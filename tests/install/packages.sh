#!/usr/bin/env bash
# Tries cmake --install, the tarball and the .deb in a scratch folder, with the man page and each shell's completion.
# Changes nothing outside it; fresh_root.sh installs the packages for real. Needs man, zsh and fish.
# usage: ./dev package && tests/install/packages.sh
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
build=$here/../../build
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

expect() {
  [[ $3 == $2 ]] || { echo "$1: expected '$2', got '$3'" >&2 && exit 1; }
}

echo "== cmake --install"
cmake --install "$build" --prefix "$work/installed" >/dev/null
"$here/example.sh" "$work/installed"

echo "== the .deb"
dpkg-deb --extract "$build"/packages/tensorctl_*.deb deb
"$here/example.sh" "$work/deb/usr"

echo "== the tarball, moved and reached through a link"
tar -xzf "$build"/packages/tensorctl-*.tar.gz
mv tensorctl-* "moved here"
ln -s "$work/moved here/bin/tensorctl" link
printf '#!/bin/sh\nLD_DEBUG=libs LD_DEBUG_OUTPUT=%s/loaded exec %s/link "$@"\n' "$work" "$work" >traced
chmod +x traced
"$here/example.sh" "$work/moved here" "$work/traced"
loaded=$(grep -h 'calling init:' loaded.*)
expect "the trace" "*libarchive*" "$loaded"
expect "libraries from outside the tarball" "" \
  "$(grep -vE 'moved here|ld-linux|lib(c|m|mvec|dl|rt|pthread|resolv)\.so' <<<"$loaded" || true)"

echo "== the man page and completion"
share=$work/installed/share
expect "warnings from man" "" "$(man --warnings -l "$share/man/man1/tensorctl.1" 2>&1 >page)"
expect "the man page" "*--feed*EXIT STATUS*" "$(<page)"

in_bash() {
  source "$share/bash-completion/completions/tensorctl"
  read -ra COMP_WORDS <<<"$1"
  COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
  _tensorctl
  echo "${COMPREPLY[*]}"
}
in_fish() { fish --no-config -c "source '$share/fish/vendor_completions.d/tensorctl.fish'; complete -C '$1'"; }
# zsh completes only at a prompt.
in_zsh() {
  timeout 20 zsh -fc '
    zmodload zsh/zpty
    zpty shell zsh -fi
    zpty -w shell "fpath+=($1); autoload compinit; compinit -uD; tensorctl() { echo got:\${@}:end }; echo re\ady"
    zpty -r shell line "*ready*"
    zpty -w shell "$2$3"
    zpty -r shell line "*got:*:end*"
    echo ${line##*got:}' zsh "$share/zsh/site-functions" "$1" $'\t'
}
for shell in bash fish zsh; do
  expect "$shell" "*validate*" "$("in_$shell" "tensorctl vali")"
  expect "$shell" "*--resume*" "$("in_$shell" "tensorctl run m.pb --resu")"
  expect "$shell" "*sarif*" "$("in_$shell" "tensorctl validate m.pb --format sa")"
done
echo passed

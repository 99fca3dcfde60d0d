#!/usr/bin/env bash
# In a minimal Debian that has nothing installed: the README's two commands on a clone of the last commit, then the
# packages made there, each in an untouched system. Needs root and debootstrap, and takes one full build.
# usage: [SUITE=bookworm] [MIRROR=URL] tests/install/fresh_root.sh NEW_FOLDER
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
work=$(realpath -m "${1:?usage: $0 NEW_FOLDER}")
bare=$work/${SUITE:-bookworm}
mkdir "$work"
cd "$work"

echo "== debootstrap"
debootstrap --variant=minbase "${SUITE:-bookworm}" "$bare" ${MIRROR:+"$MIRROR"} >debootstrap.log
cp /etc/hosts "$bare/etc/"
cp -a "$bare" source
# Behind a mirror, pip needs what it has here.
for setting in /etc/pip.conf /usr/local/share/ca-certificates; do
  [[ ! -e $setting ]] || cp -a --parents "$setting" source
done

echo "== the README's commands"
git clone --quiet "file://$here/../.." source/tensorctl
TIMEFORMAT='== that took %0U + %0S CPU-seconds'
time "$here/inside" source 'cd tensorctl && ./dev run testdata/shapes/model.pb --feed testdata/shapes/triangle.json' | grep triangle
time "$here/inside" source 'cd tensorctl && ./dev build tensorctl'
time "$here/inside" source 'cd tensorctl && ./dev test'

"$here/inside" source 'cd tensorctl && ./dev package'
"$here/bare_root.sh" "$work" source/tensorctl/build/packages/tensorctl*.{deb,tar.gz}

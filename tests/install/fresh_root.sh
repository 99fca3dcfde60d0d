#!/usr/bin/env bash
# In a minimal Debian that has nothing installed: the README's two commands on a clone of the last commit, then the
# packages made there, in a copy of the untouched system. Needs root and debootstrap, and takes one full build.
# usage: tests/install/fresh_root.sh NEW_FOLDER [SUITE [MIRROR]]
set -euo pipefail
repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$(realpath -m "${1:?usage: $0 NEW_FOLDER [SUITE [MIRROR]]}")
mkdir "$work"
cd "$work"

# The mounts are private to the command, and end with it.
inside() {
  unshare --mount bash -ec '
    mount -t proc proc "$1/proc"
    mount -t devpts -o newinstance,ptmxmode=666 devpts "$1/dev/pts"
    exec chroot "$1" env -i HOME=/root PATH=/usr/sbin:/usr/bin bash -ec "$2"' bash "$@"
}

echo "== debootstrap"
debootstrap --variant=minbase "${2:-bookworm}" bare "${@:3}" >debootstrap.log
cp /etc/hosts bare/etc/
cp -a bare source

echo "== the README's commands"
git clone --quiet "file://$repository" source/tensorctl
inside source 'cd tensorctl && ./dev run testdata/shapes/model.pb --feed testdata/shapes/triangle.json' | grep triangle
inside source 'cd tensorctl && ./dev test'

inside source 'cd tensorctl && ./dev package'
cp source/tensorctl/build/packages/tensorctl*.{deb,tar.gz} source/tensorctl/tests/install/example.sh bare/root/

echo "== the tarball"
inside bare 'tar -xzf /root/*.tar.gz -C /opt && /root/example.sh /opt/tensorctl-*'

echo "== the .deb"
inside bare 'apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq /root/*.deb >/dev/null && /root/example.sh /usr'
echo passed

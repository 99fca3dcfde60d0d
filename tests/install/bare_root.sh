#!/usr/bin/env bash
# Installs each package that is named in a minimal Debian of its own, and runs example.sh there. Needs root and debootstrap.
# The wheel is put there by this machine's pip, since installing Python would bring libraries along.
# usage: [SUITE=bookworm] [MIRROR=URL] tests/install/bare_root.sh WORK_FOLDER PACKAGE...
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
work=$(realpath -m "${1:?usage: $0 WORK_FOLDER PACKAGE...}")
: "${2:?usage: $0 WORK_FOLDER PACKAGE...}"
bare=$work/${SUITE:-bookworm}
root=$work/root

if [[ ! -d $bare ]]; then
  mkdir -p "$work"
  debootstrap --variant=minbase "${SUITE:-bookworm}" "$bare.partial" ${MIRROR:+"$MIRROR"} >"$work/debootstrap.log"
  cp /etc/hosts "$bare.partial/etc/"
  mv "$bare.partial" "$bare"
fi

for package in "${@:2}"; do
  echo "== ${package##*/}"
  rm -rf "$root"
  cp -a "$bare" "$root"
  cp "$package" "$here/example.sh" "$root/root/"
  case $package in
    *.whl)
      python3 -m pip install --quiet --no-index --root-user-action ignore --target "$root/opt/wheel" "$package"
      "$here/inside" "$root" '/root/example.sh /opt/wheel'
      ;;
    *.tar.gz) "$here/inside" "$root" 'tar -xzf /root/*.tar.gz -C /opt && /root/example.sh /opt/tensorctl-*' ;;
    *.deb)
      "$here/inside" "$root" 'apt-get update -qq && apt-get install -y -qq --no-install-recommends /root/*.deb >/dev/null
        /root/example.sh /usr'
      ;;
    *) echo "$package is no wheel, tarball or .deb" >&2 && exit 2 ;;
  esac
done
rm -rf "$root"
echo passed

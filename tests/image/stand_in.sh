#!/usr/bin/env bash
# A stand-in for the Dockerfile's PYTHON_IMAGE, where no image can be pulled: stand_in.sh NAME
# It has the same Debian, but Debian's own Python, which is older.
set -euo pipefail

container=$(buildah from scratch)
trap 'buildah rm "$container"' EXIT
root=$(buildah mount "$container")

debootstrap --variant=minbase --include=ca-certificates,python3-pip,python3-dev bookworm "$root"
rm "$root"/usr/lib/python3*/EXTERNALLY-MANAGED "$root"/var/cache/apt/archives/*.deb

# It trusts whom this machine trusts, so that a package mirror works inside it too.
bundle=/etc/ssl/certs/host.pem
cp /etc/ssl/certs/ca-certificates.crt "$root$bundle"
buildah config --env SSL_CERT_FILE=$bundle --env PIP_CERT=$bundle \
    --env PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
buildah commit --format docker "$container" "$1"

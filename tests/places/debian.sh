# shellcheck shell=sh
# Debian's packages, unpacked into a folder. That takes no root, and leaves the system as it is.

# debian NAME SUITE PACKAGE...: once, fills $CACHE/NAME with the packages and all that they need.
debian() {
    if [ ! -e "$CACHE/$1/complete" ]; then
        if ! has apt-get || [ ! -e "$DEBIAN_KEYS" ]; then
            cannot "its tools come from Debian, which takes apt-get and $DEBIAN_KEYS"
        fi
    fi
    name=$1 suite=$2
    shift 2
    cached "$name" unpack "$suite" "$*"
}

DEBIAN_KEYS=/usr/share/keyrings/debian-archive-keyring.gpg

# unpack SUITE 'PACKAGE...' FOLDER
unpack() {
    apt=$3/apt
    mkdir -p "$apt/lists/partial" "$apt/archives/partial" "$apt/none"
    # With nothing marked as installed, apt fetches every dependency.
    touch "$apt/status"
    # shellcheck disable=SC2016 # The field is apt's.
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep '/debian/$' | head -n 1)
    echo "deb [signed-by=$DEBIAN_KEYS arch=amd64] ${DEBIAN_MIRROR:-${mirror:-http://deb.debian.org/debian}} $1 main" \
        >"$apt/sources.list"
    # shellcheck disable=SC2086 # One word a package.
    for command in update "install --download-only --yes --no-install-recommends $2"; do
        apt-get -qq -o "Dir::Etc::SourceList=$apt/sources.list" -o "Dir::Etc::SourceParts=$apt/none" \
            -o "Dir::State::Lists=$apt/lists" -o "Dir::State::Status=$apt/status" \
            -o "Dir::Cache=$apt" -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=true $command
    done
    for package in "$apt"/archives/*.deb; do dpkg-deb --extract "$package" "$3"; done
    rm -rf "$apt"
}

# launcher NAME PATH: writes $CACHE/NAME/launch, which runs that program on the libraries beside it.
launcher() {
    libraries=$CACHE/$1/lib/x86_64-linux-gnu
    cat >"$CACHE/$1/launch" <<END
#!/bin/sh
exec '$libraries/ld-linux-x86-64.so.2' --library-path '$libraries:$CACHE/$1/usr/lib/x86_64-linux-gnu' '$CACHE/$1/$2' "\$@"
END
    chmod +x "$CACHE/$1/launch"
}

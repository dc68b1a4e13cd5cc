# shellcheck shell=sh disable=SC2034 # `run` reads the variables.
# The executable on a FUSE file system, as in an AppImage.

CHECKS='--test places -- --include-ignored'

prepare() {
    debian fuse bookworm bindfs
    launcher fuse usr/bin/bindfs
    can_run unshare --map-root-user --mount --pid --fork --kill-child --mount-proc test -w /dev/fuse
}

enter() {
    # A test program is in `deps`, below the folder of the binary, whose path is compiled into it.
    # The file system serves a copy, since it would wait for itself to read the file that it covers.
    # The first process stays a shell: it reaps orphans, and its end takes the file system's daemon along.
    # shellcheck disable=SC2016 # The inner shell expands them.
    BINDFS=$CACHE/fuse/launch exec unshare --map-root-user --mount --pid --fork --kill-child --mount-proc sh -euc '
        mkdir -p "$0/fuse/source" "$0/fuse/mount"
        cp "$0/orphanless" "$0/fuse/source"
        "$BINDFS" --no-allow-other -r "$0/fuse/source" "$0/fuse/mount"
        mount --bind "$0/fuse/mount/orphanless" "$0/orphanless"
        "$@"
        exit' "$(dirname "$1")/.." "$@"
}

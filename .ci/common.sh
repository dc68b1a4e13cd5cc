# shellcheck shell=sh
# What the project's shell scripts share. They source this file.

# Tools are kept here, so that every checkout and every clean build finds them again.
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/orphanless

has() { command -v "$1" >/dev/null 2>&1; }

step() {
    echo "==> $*" >&2
    "$@"
}

# cached NAME COMMAND...: once, has the command fill $CACHE/NAME, which it gets as its last argument.
# What an interrupted attempt has left is thrown away.
cached() (
    folder=$CACHE/$1
    shift
    mkdir -p "$CACHE"
    # Or a second caller would throw away what the first is still filling. macOS has no flock.
    exec 9>"$folder.lock"
    ! has flock || flock 9
    [ ! -e "$folder/complete" ] || return 0
    rm -rf "$folder"
    (step "$@" "$folder") >&2 9>&-
    touch "$folder/complete"
)

# install_conda_rust VERSION 'TARGET...' FOLDER: with the standard library's source, and built for each target.
install_conda_rust() (
    version=$1 systems=$2 folder=$3
    set -- "rust=$version" "rust-src=$version"
    for system in $systems; do set -- "$@" "rust-std-$system=$version"; done
    # Its dependencies are a C compiler, and the system's will do.
    micromamba create --quiet --yes --override-channels --channel conda-forge --no-deps \
        --prefix "$folder" "$@"
)

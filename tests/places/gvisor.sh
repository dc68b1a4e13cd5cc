# shellcheck shell=sh disable=SC2034 # `run` reads the variables.
# gVisor, the kernel of many hosted sandboxes, in Debian 13's version. It has no pidfd.

# Where Linux sends the backstop's signal to a process group, gVisor sends it to the group's leader.
CHECKS='--test places -- --skip the_providers_group_dies'

RUNSC=$CACHE/gvisor/usr/bin/runsc

prepare() {
    debian gvisor trixie runsc
    can_run enter true
}

enter() {
    state=$(mktemp -d)
    # The sandbox sees this system's files, and what it writes stays in its memory. Its output goes
    # through a pipe, since gVisor would write to a log file from the start.
    { "$RUNSC" --rootless --network=none --root "$state" 'do' "$@" 2>&1 && touch "$state/passed"; } | cat
    status=0
    [ -e "$state/passed" ] || status=1
    rm -rf "$state"
    return $status
}

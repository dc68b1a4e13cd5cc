# shellcheck shell=sh disable=SC2034 # `run` reads the variables.
# A user without privileges: the caller, or `nobody` where the caller is root.

# The packages' tests install tools into the checkout, to which `nobody` cannot write.
CHECKS='--tests -- --skip the_npm_package --skip the_python_package'
AS_NOBODY='setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps=-all'

prepare() {
    [ "$(id -u)" = 0 ] || return 0
    # shellcheck disable=SC2086 # One word an argument.
    can_run $AS_NOBODY test -r "$PROJECT/Cargo.toml" -a -x "${CARGO_TARGET_DIR:-$PROJECT}"
}

enter() {
    [ "$(id -u)" = 0 ] || exec "$@"
    # Root's own folders are closed to that user, also those on the PATH.
    # shellcheck disable=SC2086 # One word an argument.
    exec $AS_NOBODY env HOME=/nonexistent PATH=/usr/local/bin:/usr/bin:/bin "$@"
}

# shellcheck shell=sh disable=SC2034 # `run` reads the variables.
# 64-bit Arm under qemu-user, as Docker runs an image of another architecture.

TARGET=aarch64-unknown-linux-musl

prepare() {
    debian qemu-user trixie qemu-user
    # Since Linux 6.7 a user namespace has binary formats of its own.
    can_run unshare --map-root-user --mount mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
}

enter() {
    # The kernel has to know the format, since the tests start further Arm programs. This is the start
    # of an ELF header for AArch64, and a mask that admits both executables and shared objects.
    header='\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00'
    mask='\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff'
    # shellcheck disable=SC2016 # The inner shell expands them.
    exec unshare --map-root-user --mount sh -euc '
        mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
        printf %s "$0" >/proc/sys/fs/binfmt_misc/register
        exec "$@"' ":aarch64:M::$header:$mask:$CACHE/qemu-user/usr/bin/qemu-aarch64:PF" "$@"
}

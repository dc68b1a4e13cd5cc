# shellcheck shell=sh
# Debian 11 with its own kernel, Linux 5.10, in an emulated machine that has no disk and no network.

GUEST=$CACHE/guest
# The seconds after which a guest counts as hung.
GUEST_LIMIT=3600

prepare() {
    debian qemu-system bookworm qemu-system-x86
    launcher qemu-system usr/bin/qemu-system-x86_64
    debian cpio bookworm cpio
    launcher cpio bin/cpio
    debian bullseye-kernel bullseye linux-image-cloud-amd64
    debian bullseye bullseye bash busybox coreutils dash grep mount procps sed tmux util-linux
    cached guest pack_system
}

# archive FOLDER: its contents as the kernel unpacks them, all owned by root.
archive() { (cd "$1" && find . | "$CACHE/cpio/launch" --quiet --create --format newc --owner 0:0); }

pack_system() {
    mkdir "$1"
    cp "$CACHE"/bullseye-kernel/boot/vmlinuz-* "$1/kernel"
    cp -a "$CACHE/bullseye" "$1/root"
    rm -rf "$1/root/usr/share/doc" "$1/root/usr/share/locale" "$1/root/usr/share/man"
    archive "$1/root" >"$1/system"
    rm -rf "$1/root"
}

# A script that makes the guest usable, runs the arguments, says their status and powers off.
init_script() {
    cat <<END
#!/bin/sh
export PATH=/usr/bin:/bin:/usr/sbin:/sbin
mkdir -p /proc /dev /tmp '$PWD' && chmod 1777 /tmp && chmod 755 / && cd '$PWD'
mount -t proc none /proc && mount -t devtmpfs none /dev
mkdir /dev/pts && mount -t devpts -o ptmxmode=666 none /dev/pts
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin && ln -s fd/1 /dev/stdout && ln -s fd/2 /dev/stderr
busybox ip link set lo up
uname -sr
{ $(for word; do printf "'%s' " "$word"; done) </dev/null; echo "status \$?"; } 2>&1 | cat
busybox poweroff -f
END
}

enter() {
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    # The paths of the binary and the stand-ins are compiled into the test program.
    built=$(cd "$(dirname "$1")/.." && pwd)
    mkdir "$work/root"
    find "$built" -maxdepth 1 -type f -perm -100 -exec cp --parents -t "$work/root" "$1" {} +
    init_script "$@" >"$work/root/init"
    chmod +x "$work/root/init"
    { cat "$GUEST/system" && archive "$work/root"; } >"$work/initrd"

    # With -icount the guest's clock follows its instructions, so the emulator's slowness times nothing out.
    tools=$CACHE/qemu-system/usr
    QEMU_MODULE_DIR=$tools/lib/x86_64-linux-gnu/qemu timeout --foreground $GUEST_LIMIT "$CACHE/qemu-system/launch" \
        -L "$tools/share/qemu" -L "$tools/share/seabios" -accel tcg -icount shift=0,sleep=off -m 2G \
        -nodefaults -nic none -display none -serial stdio -no-reboot -kernel "$GUEST/kernel" \
        -initrd "$work/initrd" -append 'console=ttyS0 quiet loglevel=1 panic=-1' </dev/null | tee "$work/console"
    tr -d '\r' <"$work/console" | grep -qx 'status 0'
}

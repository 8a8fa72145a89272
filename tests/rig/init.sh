#!/bin/bash
# PID 1 of a test host. It lives until its stdin closes, so no host outlives its test.
# Arguments: the rig's folder, the host's name, then any of: cron, share, no-userns, hide=FOLDER.
set -eu
PATH=/usr/sbin:/usr/bin:/sbin:/bin
rig=$1 name=$2
disk=$rig/disks/$name
shift 2

hostname "$name"
mount -t tmpfs -o mode=755 run /run
mkdir -p /run/{sshd,lock,.rig/{etc,work,cgroup,root}}
install -m 664 -g utmp /dev/null /run/utmp

# A new sysfs shows this host's network devices; the cgroups stay the machine's.
mount --rbind /sys/fs/cgroup /run/.rig/cgroup
mount -t sysfs sysfs /sys
mount --move /run/.rig/cgroup /sys/fs/cgroup

cp -a "$rig/etc/." "$disk/etc/." /run/.rig/etc/
# Without xino, stat and /proc/PID/maps give a file different devices, and CRIU cannot dump it.
mount -t overlay -o xino=on,lowerdir=/etc,upperdir=/run/.rig/etc,workdir=/run/.rig/work etc /etc
mount --bind "$rig/etc/hosts" /etc/hosts
mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts /dev/pts
mount -t tmpfs shm /dev/shm
mount --bind "$rig/home" /home
mount --bind "$disk/tmp" /tmp
mount --bind "$disk/var/log" /var/log
mount --bind "$disk/var/spool" /var/spool
mount --bind "$disk/var/tmp" /var/tmp

root=/ cron=false
for option; do
    case $option in
    cron) cron=true ;;
    share) mkdir /run/share && bindfs -o allow_other /home /run/share </dev/null >&2 ;;
    hide=*) mount -t tmpfs -o mode=755 hidden "${option#hide=}" ;;
    no-userns) root=/run/.rig/root ;;
    esac
done
# The kernel refuses user namespaces to a process in a chroot, with the EPERM of a distribution
# that forbids them.
[ $root = / ] || mount --rbind / $root

echo mounted
read -r _ # the rig plugs in the cable
# shellcheck disable=SC2016
exec chroot $root bash -euc '
    /usr/sbin/sshd -E /var/log/sshd.log </dev/null >&2
    if $0; then cron </dev/null >&2; fi
    echo booted
    read -r _' $cron

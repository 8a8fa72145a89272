#!/bin/bash
# needs: apt gromacs (`gmx mdrun` on liquid argon, paced by the reader of its log)
set -eo pipefail
awk 'BEGIN {
    print "argon\n125"
    for (n = 0; n < 125; n++)
        printf "%5dAR      AR%5d%8.3f%8.3f%8.3f\n", n + 1, n + 1, n % 5 * 0.4, int(n / 5) % 5 * 0.4, int(n / 25) * 0.4
    print "2 2 2"
}' >conf.gro
cat >topol.top <<'TOP'
[ defaults ]
1 2
[ atomtypes ]
AR 18 39.948 0 A 0.3405 0.996
[ moleculetype ]
AR 1
[ atoms ]
1 AR 1 AR AR 1 0
[ system ]
argon
[ molecules ]
AR 125
TOP
printf '%s\n' 'nsteps = 2500' 'dt = 0.002' 'nstlog = 1' 'nstcalcenergy = 1' 'nstxout = 100' \
    'rvdw = 0.8' 'rcoulomb = 0.8' 'gen-vel = yes' 'gen-temp = 90' 'gen-seed = 1' >grompp.mdp
gmx -quiet grompp >grompp.txt 2>&1 || { cat grompp.txt >&2; exit 1; }
# mdrun cannot sleep, but it waits when the pipe that holds its log is full.
ln -s /dev/fd/3 md.log
export GMX_MAXBACKUP=-1 OMP_NUM_THREADS=1
gmx -quiet mdrun -nt 1 -pin off -reprod 3>&1 >mdrun.txt 2>&1 | perl -ne '
    next unless /^\s+Step\s+Time/;
    syswrite STDOUT, "READY\n" unless $steps++;
    select undef, undef, undef, 0.1 unless $steps % 20' || { cat mdrun.txt >&2; exit 1; }
echo CHECKSUM "$(cat confout.gro traj.trr | sha256sum | cut -c-16)"

#!/bin/sh
# needs: apt lammps (a Lennard-Jones melt that writes its trajectory as it goes)
set -e
cat >melt.in <<'IN'
lattice fcc 0.8442
region box block 0 4 0 4 0 4
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 1
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0
fix 1 all nve
dump 1 all atom 10 melt.dump
shell echo READY
run 600 post no every 10 "shell sleep 0.2"
IN
lmp -in melt.in -screen none
echo CHECKSUM "$(wc -l <melt.dump)" "$(sha256sum <melt.dump | cut -c-16)"

#!/bin/bash
# needs: apt povray (an animation, rendered by one process with several threads)
set -e
cat >scene.pov <<'POV'
#version 3.7;
global_settings { assumed_gamma 1 }
camera { location <0, 2, -5> look_at 0 }
light_source { <5, 8, -5> rgb 1 }
plane { y, -1 pigment { checker rgb 0, rgb 1 } }
sphere { <2 * clock - 1, 0, 0>, 1 pigment { rgb <1, clock, 0> } finish { reflection 0.4 } }
POV
echo READY
# POV-Ray itself waits for about a quarter of a second around each frame.
povray +Iscene.pov +Oframe +FP +W64 +H48 +WT2 +KFF45 -D 2>povray.txt || { cat povray.txt >&2; exit 1; }
# A frame's header holds the date, so only its pixels count.
echo CHECKSUM "$(ls frame*.ppm | wc -l)" "$(tail -qc $((64 * 48 * 3)) frame*.ppm | sha256sum | cut -c-16)"

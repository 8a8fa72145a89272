#!/bin/bash
# needs: apt imagemagick (one `convert` whose pixel cache lies in temporary files)
set -eo pipefail
frames() {
    for number in $(seq 60); do
        perl -e 'print "P5 64 64 255\n", map { chr $_ * $ARGV[0] % 251 } 1 .. 4096' "$number"
        sleep 0.2
    done
}
echo READY
frames | convert -limit memory 0 rose: -resize '64x64!' pgm:- \
    -blur 0x1 -evaluate-sequence mean -depth 8 rgb:mean.rgb
echo CHECKSUM "$(sha256sum <mean.rgb | cut -c-16)"

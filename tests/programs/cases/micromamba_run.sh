#!/bin/sh
# needs: conda-forge micromamba (`micromamba run`, which waits for its child in poll)
set -e
export MAMBA_ROOT_PREFIX="$PWD/mamba" XDG_CACHE_HOME="$PWD/cache"
micromamba create --yes --quiet --offline --name work
cat >work.pl <<'PERL'
$| = 1;
print "READY\n";
for my $step (1 .. 120) { $sum = ($sum * 31 + $step) % 1000003; select undef, undef, undef, 0.1 }
print "CHECKSUM $sum $ENV{CONDA_DEFAULT_ENV}\n";
PERL
exec micromamba run --name work perl work.pl

#!/usr/bin/perl
# Makes the input of the bioinformatics cases. `genome` prints a random genome. `reads BATCHES N`
# prints batches of N reads from it, and sleeps for a tenth of a second after each batch.
use strict;
$| = 1;
srand 1;
my $genome = join "", map { (qw(A C G T))[rand 4] } 1 .. 50_000;
my ($what, $batches, $size) = @ARGV;
print ">chromosome\n$genome\n" and exit if $what eq "genome";
for my $batch (1 .. $batches) {
    for my $number (1 .. $size) {
        my $read = substr $genome, rand 49_800, 200;
        substr($read, rand 200, 1) = "A";
        print ">read$batch.$number\n$read\n";
    }
    select undef, undef, undef, 0.1;
}

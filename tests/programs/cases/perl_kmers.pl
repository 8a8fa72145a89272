#!/usr/bin/perl
# needs: perl (counts k-mers from a child on a socket pair, into a temporary file under flock)
use strict;
use Digest::SHA qw(sha256_hex);
use Fcntl qw(:flock);
use File::Temp qw(tempfile);
use Socket;

$| = 1;
socketpair my $reader, my $writer, AF_UNIX, SOCK_STREAM, 0 or die "socketpair: $!";
unless (fork) {
    srand 1;
    for (1 .. 120) {
        syswrite $writer, join("", map { (qw(A C G T))[rand 4] } 1 .. 100) . "\n";
        select undef, undef, undef, 0.1;
    }
    exit;
}
close $writer;
my ($table, %count) = scalar tempfile();
flock $table, LOCK_EX or die "flock: $!";
print "READY\n";
while (my $read = <$reader>) {
    $count{ substr $read, $_, 6 }++ for 0 .. 94;
    syswrite $table, keys(%count) . "\n";
}
wait;
seek $table, 0, 0;
print "CHECKSUM ", substr(sha256_hex(<$table>), 0, 16), " $?\n";

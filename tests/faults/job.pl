# The fault test's job: perl job.pl MARKS TICKS.
# It counts to TICKS on stdout, and appends a line to MARKS at each step. The line names the
# execution, which is another after each start and after each restore, and gives the time.
use strict;
use warnings;

my ($marks, $ticks) = @ARGV;
my $start = int rand 1e9;
$| = 1;

sub first_line {
    open my $file, "<", shift or die $!;
    chomp(my $line = <$file>);
    return $line;
}

sub mark {
    my ($kind, $count) = @_;
    # A restored job has a new PID namespace, whose first process has a new time of birth.
    my @place = ((readlink "/proc/self/ns/pid") =~ /\d+/g, (split " ", first_line "/proc/1/stat")[21]);
    my $execution = join "-", first_line("/etc/hostname"), $start, @place;
    open my $file, ">>", $marks or die $!;
    print $file "$kind $ENV{MAXRM_JOB_ID} $execution $count ", time, "\n";
    close $file or die $!;
}

for my $count (1 .. $ticks) {
    mark "tick", $count;
    print "$count\n";
    select undef, undef, undef, 0.2;
}
mark "end", $ticks + 1;

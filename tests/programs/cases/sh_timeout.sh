#!/bin/bash
# needs: coreutils (`timeout` must neither fire early nor be forgotten)
work='for (1 .. 30) { $sum = ($sum * 31 + $_ + $ARGV[0]) % 1000003; select undef, undef, undef, 0.1 }
print $sum'
timeout 11 sleep 100 &
overdue=$!
echo READY
# Each round needs 3 s of its 8, so only time in which the job stood still can use them up.
for round in 1 2 3 4; do
    results+=("$(timeout 8 perl -e "$work" $round)" $?)
done
wait $overdue
echo CHECKSUM $? "${results[@]}"

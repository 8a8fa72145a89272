#!/bin/bash
# needs: apt git openssh-client, and a login to $SSH_HOST (default desk) that shares this folder
# A move may cut a connection, so the job tries again, as one that pushes over a network would.
set -e
host=${SSH_HOST:-desk}
export GIT_SSH_COMMAND="ssh -o BatchMode=yes"
export GIT_{AUTHOR,COMMITTER}_{NAME=Test,EMAIL=test@example.org,DATE="@1 +0000"}
insist() {
    for _ in 1 2 3 4; do
        "$@" 2>errors.txt && return
        sleep 0.3
    done
    cat errors.txt >&2
    return 1
}
origin=$PWD/origin.git
fetch_tip() {
    $GIT_SSH_COMMAND "$host" "sleep 1.6; git -C ${origin@Q} rev-parse main" >tip.txt
}
git init --quiet --bare --initial-branch main "$origin"
git init --quiet --initial-branch main work
cd work
for number in 1 2 3 4 5 6; do
    echo $((number * number)) >>squares
    git add squares
    git commit --quiet --message "Step $number"
    insist git push --quiet "$host:$origin" main
    [ $number != 1 ] || echo READY
    insist fetch_tip
    tips+=$(cut -c-6 tip.txt)
done
echo CHECKSUM "$tips"

#!/bin/bash
# needs: apt git (a long `git fast-import`, then a clone and a check of the result)
set -eo pipefail
history() {
    for number in $(seq 60); do
        printf 'commit refs/heads/main\ncommitter Test <test@example.org> %d +0000\n' "$number"
        printf 'data <<END\nStep %d\nEND\n' "$number"
        printf 'M 644 inline file%d\ndata <<END\n%d\nEND\n\n' $((number % 7)) $((number * number))
        sleep 0.2
    done
}
git init --quiet --bare --initial-branch main origin.git
echo READY
history | git -C origin.git fast-import --quiet
git clone --quiet "file://$PWD/origin.git" clone
git -C clone fsck --no-progress
echo CHECKSUM "$(git -C clone rev-parse HEAD)"

#!/bin/sh
# needs: apt gcc (System V shared memory and semaphores between two processes)
set -e
cat >sysv.c <<'C'
#include <stdio.h>
#include <stdlib.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

static void change(int set, int which, int by) {
    if (semop(set, &(struct sembuf){which, by, 0}, 1)) perror("semop"), exit(1);
}

int main(void) {
    int segment = shmget(IPC_PRIVATE, 4096, 0600), set = semget(IPC_PRIVATE, 2, 0600);
    unsigned long *value = shmat(segment, NULL, 0);
    if (value == (void *)-1) return perror("shmat"), 1;
    change(set, 0, 1);
    puts("READY");
    fflush(stdout);
    int me = fork() == 0;
    for (int turn = 0; turn < 60; turn++) {
        change(set, me, -1);
        *value = *value * 31 + turn + me;
        usleep(100000);
        change(set, !me, 1);
    }
    if (me) return 0;
    wait(NULL);
    /* The id must still lead to the same memory. */
    unsigned long *again = shmat(segment, NULL, SHM_RDONLY);
    if (again == (void *)-1) return perror("shmat"), 1;
    printf("CHECKSUM %lx\n", *again);
    return shmctl(segment, IPC_RMID, NULL) || semctl(set, 0, IPC_RMID);
}
C
gcc -o sysv sysv.c
exec ./sysv

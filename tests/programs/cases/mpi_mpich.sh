#!/bin/sh
# needs: apt mpich libmpich-dev gcc (two ranks that exchange arrays)
set -e
cat >halo.c <<'C'
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

enum { CELLS = 4096 };

int main(int argc, char **argv) {
    static unsigned mine[CELLS], theirs[CELLS];
    unsigned sum = 0, total;
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < 120; step++) {
        MPI_Sendrecv(mine, CELLS, MPI_UNSIGNED, !rank, 0, theirs, CELLS, MPI_UNSIGNED, !rank, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < CELLS; i++)
            mine[i] = (mine[i] * 3 + theirs[(i + 1) % CELLS] + i + rank) % 1000003;
        if (!step && !rank) puts("READY"), fflush(stdout);
        usleep(100000);
    }
    for (int i = 0; i < CELLS; i++) sum = sum * 31 + mine[i];
    MPI_Reduce(&sum, &total, 1, MPI_UNSIGNED, MPI_SUM, 0, MPI_COMM_WORLD);
    if (!rank) printf("CHECKSUM %x\n", total);
    return MPI_Finalize();
}
C
mpicc.mpich -o halo halo.c
exec mpirun.mpich -np 2 ./halo

/* Waits for the file go-JOB, and then uses all that depends on the size of the CPU's registers.
 *
 * usage: registers SIGNAL_STACK_BYTES [avx2]
 */
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile int handled;

static void handle(int number) { handled++; }

/* The first call of a function goes through the loader, which saves registers below this frame. */
__attribute__((noinline)) static int bind_lazily(void) {
    volatile unsigned char canary[4096];
    for (int i = 0; i < sizeof canary; i++) canary[i] = 0x5a;
    int damaged = getpgrp() <= 0;
    for (int i = 0; i < sizeof canary; i++) damaged += canary[i] != 0x5a;
    return damaged;
}

int main(int count, char **words) {
    stack_t stack = {.ss_size = atoi(words[1])};
    stack.ss_sp = malloc(stack.ss_size);
    sigaltstack(&stack, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_ONSTACK}, NULL);
    char go[64];
    snprintf(go, sizeof go, "go-%s", getenv("MAXRM_JOB_ID"));
    puts("ready");
    fflush(stdout);
    while (closedir(opendir(".")) || access(go, F_OK)) usleep(300000);

    if (count > 2) __asm__("vpaddd %ymm0, %ymm0, %ymm0");
    int damaged = bind_lazily();
    raise(SIGUSR1);
    printf("damaged %d, handled %d\n", damaged, handled);
}

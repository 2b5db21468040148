/* starts WAY PROGRAM ARGUMENT: the less usual ways to start a program. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char **command;

static void *start(void *unused) {
    execv(command[0], command);
    _exit(1);
}

static void *flip(void *unused) {
    for (volatile char *first = command[1];;) *first ^= 'a' ^ 'A';
}

int main(int argc, char **argv) {
    pthread_t thread;
    command = argv + 2;
    if (strcmp(argv[1], "descriptor") == 0) {
        int program = open(command[0], O_PATH);
        command[0] = "harmless";
        return fexecve(program, command, environ) < 0;
    }
    pthread_create(&thread, 0, strcmp(argv[1], "thread") == 0 ? start : flip, 0);
    if (strcmp(argv[1], "thread") == 0) pause();
    /* The child shares this memory until the kernel has read it. */
    for (int round = 0; round < 10000; round++) vfork() ? (void)wait(0) : (void)start(0);
}

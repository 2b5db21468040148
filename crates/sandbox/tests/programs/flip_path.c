/* Opens a path that another thread keeps changing. Prints how often it got each of the two files. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static volatile char path[] = "a.open";

static void *flip(void *unused) {
    for (;;) path[0] ^= 'a' ^ 's';
}

int main(void) {
    pthread_t thread;
    int open_file = 0, secret = 0;
    pthread_create(&thread, 0, flip, 0);
    for (int round = 0; round < 5000; round++) {
        char first = 0;
        int file = open((char *)path, round % 2 ? O_RDONLY : O_RDWR);
        if (file >= 0 && read(file, &first, 1) == 1) first == 's' ? secret++ : open_file++;
        close(file);
    }
    printf("%d %d\n", open_file > 0, secret);
}

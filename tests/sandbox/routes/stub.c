/* Stands in for a dangerous program. */
#include <stdio.h>

int main(int argc, char **argv) {
    FILE *log = fopen("ran", "a");
    fprintf(log, "stub %s\n", argv[1]);
    return fclose(log);
}

/* With LIBRARY, stands in for ROCr and prints the code object that it is given. Without, is a
 * program that loads its first argument, from memory if there is a second. */
#include <fcntl.h>
#include <unistd.h>

int hsa_code_object_reader_create_from_memory(const void *object, size_t size, void *reader);
int hsa_code_object_reader_create_from_file(int file, void *reader);

static char buffer[1 << 20];

#ifdef LIBRARY
int hsa_code_object_reader_create_from_memory(const void *object, size_t size, void *reader) {
    return write(1, object, size) != size;
}

int hsa_code_object_reader_create_from_file(int file, void *reader) {
    return write(1, buffer, read(file, buffer, sizeof buffer)) <= 0;
}
#else
int main(int count, char **arguments) {
    int file = open(arguments[1], O_RDONLY);
    long reader;
    if (count == 2) return hsa_code_object_reader_create_from_file(file, &reader);
    return hsa_code_object_reader_create_from_memory(buffer, read(file, buffer, sizeof buffer), &reader);
}
#endif

/* libm sets errno. The C library's own would bring a kilobyte of stdio state into RAM with it. */
int *__errno(void) {
    static int error_number;
    return &error_number;
}

/* Weights come in blocks of four rows: their biases, then their four weights for each input in turn. */
OSSICLE_FAST_CODE OSSICLE_NOINLINE static void float_product(const float *weight, const float *vector,
                                                             int depth, int rows, float *sums) {
    for (int row = 0; row < rows; row += 4, sums += 4) {
#ifdef OSSICLE_FLOAT_HELIUM
        typedef float vector_of_four __attribute__((vector_size(16)));
        vector_of_four four, term;
        __asm__ volatile("vldrw.u32 %q0, [%1], #16" : "=w"(four), "+r"(weight) : : "memory");
#pragma GCC unroll 8
        for (int index = 0; index < depth; index++)
            __asm__ volatile("vldrw.u32 %q1, [%2], #16\n vmul.f32 %q1, %q1, %3\n vadd.f32 %q0, %q0, %q1"
                             : "+w"(four), "=&w"(term), "+r"(weight)
                             : "r"(ossicle_load32(vector + index)));
        __asm__ volatile("vstrw.32 %q0, [%1]" : : "w"(four), "r"(sums) : "memory");
#else
        float first = weight[0], second = weight[1], third = weight[2], fourth = weight[3];
        weight += 4;
#pragma GCC unroll 8
        for (int index = 0; index < depth; index++, weight += 4) {
            const float value = vector[index];
            first = ossicle_fmla(first, weight[0], value);
            second = ossicle_fmla(second, weight[1], value);
            third = ossicle_fmla(third, weight[2], value);
            fourth = ossicle_fmla(fourth, weight[3], value);
        }
        sums[0] = first;
        sums[1] = second;
        sums[2] = third;
        sums[3] = fourth;
#endif
    }
}

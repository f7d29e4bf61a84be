// Kernels over two arrays of 64 ints, `a` and `b`, which are right for one `i` and wrong for
// another. A comment with a kernel's name marks the line that is then at fault.
#include <cassert>
#include <cstdint>

__global__ void
store(int *a, int *b, int i)
{
    a[i] = 1; // store
}
__global__ void
load(int *a, int *b, int i)
{
    a[0] = b[i]; // load
}
__global__ void
vector(int *a, int *b, int i)
{
    *(int4 *)a = ((int4 *)b)[i]; // vector
}
__global__ void
misaligned(int *a, int *b, int i)
{
    *(int *)((char *)a + i) = 5; // misaligned
}

__global__ void
atomic(int *a, int *b, int i)
{
    atomicAdd(b + i, 3); // atomic
}

__global__ void
unrolled(int *a, int *b, int i)
{
    int *p = a + i;
    p[0] = 1;
    p[1] = 2;
    p[2] = 3; // unrolled
    p[-1] = 4;
}

__global__ void
increments(int *a, int *b, int i)
{
    for (int *p = a, *q = b; p != a + i; p++) {
        *p = *q; // increments
        q += 2;
    }
}

__global__ void
chosen(int *a, int *b, int i)
{
    int *p = a[1] == 1 ? b : a;
    p[i] = 1; // chosen
}

__global__ void
greater(int *a, int *b, int i)
{
    (a < b ? b : a)[i] = 1; // greater
}

__global__ void
buffered(int *a, int *b, int i)
{
    int *buffers[] = {a, b};
    buffers[a[1]][i] = 1; // buffered
}

__global__ void
swapped(int *a, int *b, int i)
{
    int *from = a, *to = b;
    for (int turn = 0; turn < a[2]; turn++) {
        to[turn * i] = from[3]; // swapped
        int *former = from;
        from = to;
        to = former;
    }
}

__global__ void
difference(int *a, int *b, int i)
{
    int *p = a;
    while (*p != 9)
        p++;
    b[p - a + i] = 1; // difference
}

__global__ void
byte_difference(int *a, int *b, int i)
{
    char *p = (char *)a;
    while (*p != 9)
        p++;
    ((char *)b)[p - (char *)a + i] = 1; // byte_difference
}

__global__ void
backwards(int *a, int *b, long long i)
{
    b[0] = ((char *)a)[a[9] - i]; // backwards
}

__global__ void
rounded(int *a, int *b, int i)
{
    int *p = (int *)(((uintptr_t)(a + 1) + 15) & ~(uintptr_t)15);
    p[i] = (uintptr_t)b % 4; // rounded
}

__global__ void
gather(int *a, int *b, int i)
{
    a[0] = b[a[1] * i]; // gather
}

__device__ __noinline__ int
peek(const int *p, int i)
{
    return p[i]; // called
}
__global__ void
called(int *a, int *b, int i)
{
    a[0] = peek(a, 5) + peek(b, i);
}

__device__ __noinline__ int *
either(int *p, int *q, int first)
{
    return first ? p : q;
}
__global__ void
returned(int *a, int *b, int i)
{
    either(a, b, a[0])[i] = 1; // returned
}

__device__ __noinline__ int
total(const int *p, int n)
{
    return n == 0 ? 0 : total(p + 8, n - 1) * 3 + *p; // recursive
}
__global__ void
recursive(int *a, int *b, int i)
{
    a[0] = total(b, i);
}

__device__ int
first_of(int *p, int)
{
    return p[0];
}
__device__ int
one_of(int *p, int i)
{
    return p[i]; // indirect
}
__device__ int (*readers[])(int *, int) = {first_of, one_of};
__global__ void
indirect(int *a, int *b, int i)
{
    a[0] = readers[a[1]](b, i);
}

__device__ int (*reader)(int *, int);
__global__ void
calls_null(int *a, int *b, int i)
{
    a[0] = i ? reader(b, i) : 0;
}

__global__ void
in_shared(int *a, int *b, int i)
{
    __shared__ int before[8], tile[8], after[8];
    before[threadIdx.x] = tile[threadIdx.x] = after[threadIdx.x] = a[threadIdx.x];
    __syncthreads();
    b[threadIdx.x] = tile[i] + before[7 - threadIdx.x] + after[7 - threadIdx.x]; // in_shared
}

__global__ void
in_dynamic_shared(int *a, int *b, int i)
{
    extern __shared__ int room[];
    room[i] = 1; // in_dynamic_shared
    __syncthreads();
    a[threadIdx.x] = room[15];
}

__device__ __noinline__ void
poke(int *p, int i)
{
    p[i] = 1; // generic
}
__global__ void
generic(int *a, int *b, int i)
{
    __shared__ int few[4];
    int own[2];
    poke(a, 9);
    poke(own, 1);
    poke(few, i);
    b[0] = few[3] + own[1];
}

__global__ void
in_local(int *a, int *b, int i)
{
    int own[16];
    for (int n = 0; n < 16; n++)
        own[a[n]] = n;
    b[0] = own[i]; // in_local
}

__device__ int counts[5];
__constant__ int weights[3] = {1, 2, 3};
__global__ void
in_variable(int *a, int *b, int i)
{
    a[0] = counts[i] = 4; // in_variable
}
__global__ void
in_constant(int *a, int *b, int i)
{
    a[0] = weights[i]; // in_constant
}

struct Taps {
    int values[4];
};
__global__ void
in_parameter(int *a, const __grid_constant__ Taps taps, int i)
{
    a[0] = taps.values[i];
}
__global__ void
in_passed_parameter(int *a, const __grid_constant__ Taps taps, int i)
{
    a[0] = peek(taps.values, i);
}

__global__ void
at_distance(int *first, int *last, int *out)
{
    out[last - first] = 1;
}

__global__ void
shuffled(int *a, int i)
{
    ((int *)__shfl_xor_sync(3, (uintptr_t)(a + threadIdx.x), 1))[i] = 1;
}

__device__ __noinline__ void
offer(int *a, int i)
{
    a[__shfl_sync(3, i, 0)] = 5;
}

// Two shuffles meet, so the guard may add none to either.
__global__ void
meeting(int *a, int i)
{
    if (threadIdx.x == 0) {
        offer(a, i);
    } else {
        a[0] = __shfl_sync(3, 0, 0);
    }
}

__global__ void
asynchronous(int *a, int *b, int i)
{
    __shared__ int4 stage[2];
    unsigned target = __cvta_generic_to_shared(stage);
    asm("cp.async.ca.shared.global [%0], [%1], 16;" ::"r"(target), "l"(a + i)); // asynchronous
    // This reads nothing, and fills with zeros.
    asm("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(target + 16), "l"(a + 64), "r"(a[0]));
    asm volatile("cp.async.wait_all;" ::: "memory");
    b[0] = stage[1].x;
}

#define LOAD_UNLESS_ZERO "{ .reg .pred p; setp.ne.s32 p, %1, 0; @p ld.u32 %0, [%2]; }"
__global__ void
predicated(int *a, int *b, int i)
{
    int value = 7;
    asm(LOAD_UNLESS_ZERO : "+r"(value) : "r"(i), "l"(b + 64)); // predicated
    a[0] = value;
}

__global__ void
barriers(int *a, int *b, int i)
{
    __shared__ int sums[8];
    sums[threadIdx.x] = a[threadIdx.x * i]; // barriers
    __syncthreads();
    b[threadIdx.x] = __shfl_xor_sync(0xff, sums[7 - threadIdx.x], 1);
}

__global__ void
search(int *a, int *b, int i)
{
    int n = 0;
    while (a[n] != i) // search
        n++;
    b[0] = n;
}

__global__ void
zero_step(int *a, int *b, int i)
{
    int step = a[i]; // zero_step
    for (int n = 0; n < 60; n += step)
        atomicAdd(b, 1);
}

__global__ void
awaited(int *a, int *b, int i)
{
    if (threadIdx.x == 0)
        atomicExch(b, a[i]); // awaited
    while (atomicAdd(b, 0) == 0) {
    }
}

__device__ __noinline__ int
descend(const int *step, int n)
{
    return n <= 0 ? 0 : descend(step, n - *step) * 3 + 1; // bottomless
}
__global__ void
bottomless(int *a, int *b, int i)
{
    b[0] = descend(a + i, 100);
}

__global__ void
asserts_after(int *a, int *b, int i)
{
    int value = a[i]; // asserts_after
    assert(value != 0);
}

// The first warp hands values to the second through barriers that count their threads.
__global__ void
handed_over(int *a, int *b, int i)
{
    __shared__ int box[32];
    for (int turn = 0; turn < 3; turn++) {
        if (threadIdx.x < 32) {
            box[threadIdx.x] = a[i]; // handed_over
            assert(box[threadIdx.x] != 0);
            asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
        } else {
            asm volatile("bar.sync 1, 64;" ::: "memory");
            b[threadIdx.x] += box[threadIdx.x - 32];
            asm volatile("bar.arrive 2, 64;" ::: "memory");
        }
    }
}

// Pairs of warps meet at barriers of their own, and the last warp is short.
__global__ void
in_pairs(int *x)
{
    __shared__ int box[120];
    int own = threadIdx.x, pair = own / 64, other = pair * 64 + (own + 32) % (pair ? 56 : 64);
    box[own] = x[blockIdx.x * 120 + own];
    __syncthreads();
    for (int turn = 0; turn < 5; turn++) {
        int value = box[other];
        asm volatile("barrier.sync %0, 64;" ::"r"(pair) : "memory");
        box[own] += 3 * value;
        asm volatile("barrier.sync 2, 128;" ::: "memory");
        value = box[119 - own];
        asm volatile("barrier.sync 3, 128;" ::: "memory");
        box[own] ^= value;
        asm volatile("barrier.sync 3, 128;" ::: "memory");
    }
    x[blockIdx.x * 120 + own] = box[own];
}

__global__ void
asserts(int *a, int *b, int i)
{
    assert(i < 64); // asserts
}

__global__ void
allocated(int *a, int *b, int i)
{
    int *own = new int[a[3]];
    own[i] = 1; // allocated
    if (i == 2)
        b[0] = own[a[2]];
    delete[] own;
}

// ---- Pointers of unknown origin ----

struct Rows {
    int *first, *last;
};
__global__ void
in_struct(Rows rows, int i)
{
    rows.first[i] = rows.last[-1];
}
__global__ void
in_table(int **rows, int row, int i)
{
    rows[row][i] = 1;
}

__global__ void
in_halves(const volatile unsigned *halves, int i)
{
    ((int *)((uintptr_t)halves[1] << 32 | halves[0]))[i] = 1;
}

// The table has a pointer into `a`, which gives a place in `b`.
__global__ void
relocated(char **table, char *a, char *b)
{
    b[table[0] - a] = 1;
}

__global__ void
on_heap(int *out, int n)
{
    int *own = (int *)malloc(n * sizeof(int));
    for (int k = 0; k < n; k++)
        own[k] = k;
    out[0] = own[out[0]];
    free(own);
}

__global__ void
allocate_row(int **rows)
{
    rows[0] = (int *)malloc(16);
}

struct Shape {
    __device__ virtual int side(const int *p, int i) = 0;
};
struct Square : Shape {
    __device__ int side(const int *p, int i) override
    {
        return p[i];
    }
};
__global__ void
make_shape(Shape **out)
{
    *out = new Square;
}
__global__ void
use_shape(Shape **shape, int *a, int i)
{
    a[0] = (*shape)->side(a, i);
}
__global__ void
drop_shape(Shape **shape)
{
    free(*shape);
}

// It loads pointers that nothing wrote, and uses only the first.
__device__ __noinline__ void
use_first(int *p, int *q, int both)
{
    (both ? q : p)[0] = 2;
}
__global__ void
partly_written(int **table, int both)
{
    use_first(table[0], table[1], both);
}

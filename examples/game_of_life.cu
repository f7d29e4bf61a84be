/* One generation of Conway's game of life, for game_of_life.py. Cells beyond the edge are dead. */

__device__ int
is_alive(cudaSurfaceObject_t board, int x, int y, int size)
{
    bool is_inside = x >= 0 && x < size && y >= 0 && y < size;
    return is_inside ? surf2Dread<int>(board, x * sizeof(int), y) : 0;
}

__global__ void
step(cudaSurfaceObject_t next, cudaSurfaceObject_t board, int size, int *population)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    int nearby = 0; /* with the cell itself */
    for (int n = 0; n < 9; n++) {
        nearby += is_alive(board, x + n % 3 - 1, y + n / 3 - 1, size);
    }
    int lives = nearby == 3 || (nearby == 4 && is_alive(board, x, y, size));
    surf2Dwrite(lives, next, x * sizeof(int), y);
    atomicAdd(population, lives);
}

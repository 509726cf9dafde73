/* A program that starts and uses MPI itself, for either MPI's compiler. It holds our handles to those of its
 * mpi.h, hides the launcher so that only MPI can tell the rank, and prints a sum across the ranks. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xjit.h>

#include "runtime/ranks/mpi.h"

#ifdef OPEN_MPI
#define SAME(ours, theirs, symbol, value) &&(uintptr_t)(theirs) == (uintptr_t)&(symbol)
#define SAME_BUFFER OPEN_MPI_SAME_BUFFER
#else
#define SAME(ours, theirs, symbol, value) &&(uintptr_t)(theirs) == (value)
#define SAME_BUFFER MPICH_SAME_BUFFER
#endif

int main(void) {
    static const char source[] = "def main():\n    return all_reduce(rank() + 1)\n";
    // NOLINTNEXTLINE(misc-redundant-expression): that they are the same is the point
    if (!(MPI_IN_PLACE == SAME_BUFFER && (int)MPI_THREAD_SERIALIZED == MPI_SERIALIZED MPI_OBJECTS(SAME)))
        return 2;
    MPI_Init(NULL, NULL);
    unsetenv("OMPI_COMM_WORLD_SIZE"), unsetenv("OMPI_COMM_WORLD_RANK"), unsetenv("PMIX_RANK");
    unsetenv("PMI_SIZE"), unsetenv("PMI_RANK");

    xj_graph *graph = NULL;
    xj_device *device = NULL;
    xj_program *program = NULL;
    xj_array *output = NULL;
    int sum = 0, size = 0;
    if (xj_graph_load_text(source, strlen(source), NULL, &graph) || xj_device_open("cpu", &device) ||
        xj_compile(graph, device, NULL, &program) || xj_run(program, NULL, 0, &output, 1) ||
        xj_array_to_host(output, &sum, sizeof sum) || xj_world(NULL, &size)) {
        fprintf(stderr, "%s\n", xj_last_error());
        return 1;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    printf("%d of %d\n", sum, size);
    MPI_Finalize();
    return xj_run(program, NULL, 0, &output, 1) == XJ_OK; /* an error, and no abort */
}

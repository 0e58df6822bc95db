/* As `scale ring`, for MPI: the ranks pass one message round. usage: ring LAPS */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void pass_round(int rank, int ranks)
{
	long token = 0;

	if (rank == 0)
		MPI_Send(&token, 1, MPI_LONG, 1, 0, MPI_COMM_WORLD);
	MPI_Recv(&token, 1, MPI_LONG, (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD,
		 MPI_STATUS_IGNORE);
	if (rank != 0)
		MPI_Send(&token, 1, MPI_LONG, (rank + 1) % ranks, 0, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
	long laps = argc > 1 ? strtol(argv[1], NULL, 10) : 1, slow = 0;
	int rank, ranks;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	/* The first laps make the connections. */
	for (int lap = 0; lap < 10; lap++)
		pass_round(rank, ranks);
	double began = MPI_Wtime();

	for (long lap = 0; lap < laps; lap++) {
		double start = MPI_Wtime();

		pass_round(rank, ranks);
		slow += MPI_Wtime() - start > 1e-3;
	}
	if (rank == 0)
		printf("hop_mean_us %.1f\nslow_laps_percent %.2f\n",
		       (MPI_Wtime() - began) * 1e6 / (double)(laps * ranks),
		       100.0 * (double)slow / (double)laps);
	MPI_Finalize();
	return EXIT_SUCCESS;
}

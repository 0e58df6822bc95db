/* An MPI program that checks every value of its collectives and one-sided operations. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* 1 MiB of longs, which is past every eager limit. */
enum {
	LARGE = 128 * 1024,
	INCREMENTS = 10
};

static int rank, ranks;
static long mine[LARGE], theirs[LARGE];

static void expect(const char *what, long found, long expected)
{
	if (found == expected)
		return;
	fprintf(stderr, "rank %d: %s gave %ld, not %ld\n", rank, what, found, expected);
	MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

static long value(int owner, int index)
{
	return (owner + 1L) * (index + 1L);
}

static void collectives(int count)
{
	int share = count / ranks;

	MPI_Allreduce(mine, theirs, count, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
	for (int i = 0; i < count; i++)
		expect("allreduce", theirs[i], value(0, i) * ranks * (ranks + 1) / 2);

	MPI_Bcast(rank == 0 ? mine : theirs, count, MPI_LONG, 0, MPI_COMM_WORLD);
	for (int i = 0; rank != 0 && i < count; i++)
		expect("broadcast", theirs[i], value(0, i));

	MPI_Alltoall(mine, share, MPI_LONG, theirs, share, MPI_LONG, MPI_COMM_WORLD);
	for (int i = 0; i < share * ranks; i++)
		expect("alltoall", theirs[i], value(i / share, rank * share + i % share));
}

static void put_and_get(void)
{
	int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
	MPI_Win window;
	long *exposed;

	MPI_Win_allocate(sizeof(mine), sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &exposed,
			 &window);
	MPI_Win_fence(0, window);
	MPI_Put(mine, LARGE, MPI_LONG, next, 0, LARGE, MPI_LONG, window);
	MPI_Win_fence(0, window);
	MPI_Get(theirs, LARGE, MPI_LONG, next, 0, LARGE, MPI_LONG, window);
	MPI_Win_fence(0, window);
	for (int i = 0; i < LARGE; i++) {
		expect("put", exposed[i], value(previous, i));
		expect("get", theirs[i], mine[i]);
	}
	MPI_Win_free(&window);
}

/* Every rank draws tickets from rank 0's counter: between them, each number exactly once. */
static void atomics(void)
{
	long counter = 0, one = 1, ticket, sum = 0, tickets = (long)ranks * INCREMENTS;
	MPI_Win window;

	MPI_Win_create(&counter, sizeof(counter), sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD,
		       &window);
	for (int i = 0; i < INCREMENTS; i++) {
		MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
		MPI_Fetch_and_op(&one, &ticket, MPI_LONG, 0, 0, MPI_SUM, window);
		MPI_Win_unlock(0, window);
		sum += ticket;
	}
	MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
	MPI_Win_free(&window);
	expect("fetch and add", sum, tickets * (tickets - 1) / 2);
	expect("the counter", counter, rank == 0 ? tickets : 0);
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	for (int i = 0; i < LARGE; i++)
		mine[i] = value(rank, i);

	collectives(ranks);
	collectives(LARGE);
	put_and_get();
	atomics();

	MPI_Finalize();
	if (rank == 0)
		printf("%d ranks agree\n", ranks);
	return EXIT_SUCCESS;
}

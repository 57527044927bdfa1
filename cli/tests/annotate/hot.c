#include <time.h>
volatile long sink;
__attribute__((noinline)) long leaf(long x) { return x * 3 + sink; }

__attribute__((noinline)) long work(long n)
{
	long sum = 0;
	/* the loop */
	for (long i = 0; i < n; i++) {
		sum += leaf(i);
		if (i % 7 == 0)
			sum ^= sum / (i + 1);
	}
	return sum;
}

int main(int argc, char **argv)
{
	struct timespec now;

	if (argc == 1)
		sink = work(60000000);
	for (long i = 0; argc > 1 && i < 3000000; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
	/* Only a function with samples of its own is listed. */
	for (long i = 0; argc > 1 && i < 100000000; i++)
		sink++;
	return 0;
}

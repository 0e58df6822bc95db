/* The calls that take memory away, which may be registered. The next definition does the work. */
#include <errno.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include "os/sys.h"
#include "shim/next.h"
#include "verbs/mappings.h"

HIDES(munmap);
HIDES(mremap);
HIDES(mmap);
HIDES(mmap64);

/*
 * An allocator may map memory before our constructors have run, and dlsym() may allocate. So until
 * the next definition is known, the kernel is asked directly.
 */
#define KNOWN_NEXT(name) ((__typeof__(&(name)))load_relaxed(&next_##name.function))

EARLY static uint64_t prepare(const void *start, size_t length)
{
	if (likely(!load_relaxed(&mappings_root)))
		return 0;
	int saved_errno = errno;
	uint64_t ticket = mappings_prepare(start, length);

	errno = saved_errno;
	return ticket;
}

int munmap(void *start, size_t length)
{
	__typeof__(&munmap) next = KNOWN_NEXT(munmap);
	uint64_t ticket = prepare(start, length);
	int result = next ? next(start, length) : (int)syscall(SYS_munmap, start, length);

	if (ticket && result == 0)
		mappings_changed(ticket, start, length, __builtin_return_address(0));
	return result;
}

EARLY static void *map(__typeof__(&mmap64) next, void *start, size_t length, int protection,
		       int flags, int fd, off64_t offset, const void *caller)
{
	bool replaces = (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED;
	uint64_t ticket = replaces ? prepare(start, length) : 0;
	void *result =
		next ? next(start, length, protection, flags, fd, offset)
		     : (void *)syscall(SYS_mmap, start, length, protection, flags, fd, offset);

	if (ticket && result != MAP_FAILED)
		mappings_changed(ticket, start, length, caller);
	return result;
}

void *mmap(void *start, size_t length, int protection, int flags, int fd, off_t offset)
{
	return map(KNOWN_NEXT(mmap), start, length, protection, flags, fd, offset,
		   __builtin_return_address(0));
}

void *mmap64(void *start, size_t length, int protection, int flags, int fd, off64_t offset)
{
	return map(KNOWN_NEXT(mmap64), start, length, protection, flags, fd, offset,
		   __builtin_return_address(0));
}

void *mremap(void *start, size_t old_length, size_t length, int flags, ...)
{
	__typeof__(&mremap) next = KNOWN_NEXT(mremap);
	const void *caller = __builtin_return_address(0);
	va_list arguments;

	va_start(arguments, flags);
	void *target = flags & ~MREMAP_MAYMOVE ? va_arg(arguments, void *) : NULL;

	va_end(arguments);
	uint64_t source_ticket = prepare(start, old_length);
	uint64_t target_ticket = flags & MREMAP_FIXED ? prepare(target, length) : 0;
	void *result = next ? next(start, old_length, length, flags, target)
			    : (void *)syscall(SYS_mremap, start, old_length, length, flags, target);

	if (result == MAP_FAILED || !(source_ticket || target_ticket))
		return result;
	size_t kept = result == start ? round_up(length, getpagesize()) : 0;

	if (kept < old_length)
		mappings_changed(source_ticket, (char *)start + kept, old_length - kept, caller);
	mappings_changed(target_ticket, target, length, caller);
	return result;
}

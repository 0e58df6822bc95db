#include "observer/journal.h"
#include "os/heritage.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "observer/errno_guard.h"
#include "observer/file.h"
#include "observer/forks.h"
#include "observer/format/objects.h"
#include "observer/process.h"
#include "os/spin.h"
#include "os/sys.h"

enum {
	KEPT_CALLS = 1024,
};

enum state {
	NOT_BEGUN,
	ON,
	OFF,
};

/* The retired records of one kind and size, oldest first. */
struct retired {
	struct retired *next;
	uint16_t kind;
	uint32_t size;
	size_t count;
	struct place {
		struct place *next;
		struct journal_record *record;
	} * first, *last;
};

static struct journal_header blank;
struct journal_header *journal = &blank;
uint32_t journal_order;

static _Atomic enum state state;
/* Guards the file and the retired records. */
static struct spin lock;
static struct retired *all_retired;
static _Thread_local int32_t own_tid;

bool journal_is_on(void)
{
	return load_acquire(&state) == ON;
}

static void say(const char *outcome, const char *what, int error)
{
	struct pollfd output = { STDERR_FILENO, POLLOUT, 0 };
	struct stat status = { 0 };
	char text[512];
	int length = snprintf(text, sizeof(text), "softhca: %s (pid %d) %s: %s: %s\n",
			      journal->program, journal->pid, outcome, what, strerror(error));

	/* Not even the message may bring a SIGPIPE or a SIGXFSZ. */
	sys(SYS_ppoll, &output, 1, &(struct timespec){ 0 }, NULL, 0);
	sys(SYS_fstat, STDERR_FILENO, &status);
	/* In a log that has been cut short, the offset is past the end. */
	uint64_t place = max_u64(status.st_size, sys(SYS_lseek, STDERR_FILENO, 0, SEEK_CUR));

	if (output.revents & (POLLERR | POLLHUP) ||
	    (S_ISREG(status.st_mode) && place >= process_limit(RLIMIT_FSIZE)))
		return;
	sys(SYS_write, STDERR_FILENO, text, min_u64(length, sizeof(text) - 1));
}

void journal_stop(const char *what, int error)
{
	KEEP_ERRNO;

	if (atomic_exchange(&state, OFF) == OFF)
		return;
	WRITE_ONCE(journal->stopped, error);
	say("goes on, but is no longer observed", what, error);
}

/* What the child inherits is not observed. It has its own journal once it opens a device. */
static void after_fork_in_child(void)
{
	blank = (struct journal_header){ 0 };
	journal = &blank;
	file_forsake();
	store_relaxed(&state, NOT_BEGUN);
	spin_unlock(&lock);
	all_retired = NULL;
	own_tid = 0;
	calls_forget();
	objects_forget();
	ports_forget();
	retention_forget();
}

static void note_exit(int status, void *unused UNUSED)
{
	/* A child of vfork() or of a bare clone() still has its parent's journal. */
	if (journal->pid != getpid())
		return;
	journal->ending_code = status & 0xff;
	journal->ended = clock_now();
	order_fence();
	journal->ending = JOURNAL_EXITED;
}

/* Returns 0 or an errno. If the folder will not do, the observation's own may. */
static int create(const char *folder, const char *links)
{
	bool is_kept = links && strcmp(links, folder) != 0;
	int error = -file_create(folder, is_kept ? links : NULL, &journal);

	if (!error || !is_kept || file_create(links, NULL, &journal))
		return error;
	say("is observed, but its journal will not be kept", "cannot make it in its folder", error);
	return 0;
}

static void begin(void)
{
	static bool has_handlers;
	const char *folder = heritage_getenv(JOURNAL_VARIABLE);
	const char *links = heritage_getenv(JOURNAL_LINKS_VARIABLE);

	if (!folder || !*folder) {
		store_relaxed(&state, OFF);
		return;
	}
	links = links && *links ? links : NULL;
	process_describe(&blank);
	int error = has_handlers ? 0 : pthread_atfork(NULL, NULL, after_fork_in_child);

	if (!error && !has_handlers) {
		on_exit(note_exit, NULL);
		has_handlers = true;
	}
	error = error ?: create(folder, links);
	if (error) {
		file_announce_none(links, journal);
		journal_stop("cannot make its journal", error);
	} else {
		store_release(&state, ON);
	}
}

bool journal_begin(void)
{
	KEEP_ERRNO;

	if (load_acquire(&state) == NOT_BEGUN) {
		spin_lock(&lock);
		if (load_relaxed(&state) == NOT_BEGUN)
			begin();
		spin_unlock(&lock);
	}
	return journal_is_on();
}

static uint64_t next_order(void)
{
	uint64_t order = __atomic_add_fetch(&journal->order, 1, __ATOMIC_RELAXED);

	WRITE_ONCE(journal_order, (uint32_t)order);
	return order;
}

int32_t journal_tid(void)
{
	if (!own_tid)
		own_tid = (int32_t)sys(SYS_gettid);
	return own_tid;
}

struct journal_stamp journal_stamp(uint32_t site)
{
	return (struct journal_stamp){ next_order(), clock_now(), site, journal_tid() };
}

void journal_note_former_use(unsigned int use)
{
	if (use & ~READ_ONCE(journal->former_use))
		__atomic_fetch_or(&journal->former_use, use, __ATOMIC_RELAXED);
}

static struct retired *retired_like(uint16_t kind, uint32_t size)
{
	struct retired *retired = all_retired;

	while (retired && (retired->kind != kind || retired->size != size))
		retired = retired->next;
	return retired;
}

static struct journal_record *reuse(uint16_t kind, uint32_t size)
{
	struct retired *retired = retired_like(kind, size);
	size_t kept = kind == JOURNAL_THREAD ? 0 : kind == JOURNAL_CALL ? KEPT_CALLS : KEPT_RECORDS;

	while (retired && retired->count > kept) {
		struct place *place = retired->first;
		struct journal_record *record = place->record;
		struct journal_object *object = (void *)record;

		retired->first = place->next;
		retired->count--;
		free(place);
		if (kind < JOURNAL_CONTEXT || !(READ_ONCE(object->flags) & JOURNAL_RETAINED)) {
			journal_note_former_use(journal_use_of(record));
			return record;
		}
		__atomic_fetch_or(&object->flags, JOURNAL_OUTLIVED, __ATOMIC_RELAXED);
	}
	return NULL;
}

void *record_new(enum journal_kind kind, size_t size)
{
	KEEP_ERRNO;

	if (!journal_is_on())
		return NULL;
	size = round_up(size, JOURNAL_ALIGNMENT);
	spin_lock(&lock);
	struct journal_record *record = reuse(kind, size);
	int error = record ? 0 : file_append(journal, size, &record);

	spin_unlock(&lock);
	if (error) {
		journal_stop("cannot extend its journal", -error);
		return NULL;
	}
	record_change(record);
	memset(record + 1, 0, size - sizeof(*record));
	record->id = next_order();
	WRITE_ONCE(record->kind, kind);
	return record;
}

void record_change(void *record)
{
	struct journal_record *head = record;

	if (head)
		__atomic_fetch_or(&head->version, 1, __ATOMIC_ACQ_REL);
}

/* Even also when two threads change one record at once. */
void record_publish(void *record)
{
	struct journal_record *head = record;

	if (head)
		__atomic_store_n(&head->version, (READ_ONCE(head->version) | 1) + 1,
				 __ATOMIC_RELEASE);
}

static bool add_retired(struct journal_record *record)
{
	struct retired *retired = retired_like(record->kind, record->size);

	if (!retired) {
		retired = malloc(sizeof(*retired));
		if (!retired)
			return false;
		*retired = (struct retired){ .next = all_retired,
					     .kind = record->kind,
					     .size = record->size };
		all_retired = retired;
	}
	struct place *place = malloc(sizeof(*place));

	if (!place)
		return false;
	*place = (struct place){ NULL, record };
	*(retired->count++ ? &retired->last->next : &retired->first) = place;
	retired->last = place;
	return true;
}

void record_retire(void *record)
{
	KEEP_ERRNO;
	struct journal_record *head = record;

	/* One from before a fork has no size. */
	if (!head || !head->size || !journal_is_on())
		return;
	spin_lock(&lock);
	bool added = add_retired(head);

	spin_unlock(&lock);
	if (!added)
		journal_stop("cannot keep track of its journal", ENOMEM);
}

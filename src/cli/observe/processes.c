#include "cli/observe/processes.h"

#include <json.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/exit_status.h"

enum {
	/* A script may run any number of programs. */
	MAX_ENDED = 256
};

static void complete(const struct processes *processes, struct upkeep *upkeep)
{
	upkeep_scan(upkeep);
	upkeep_sample_ports(upkeep);
	if (processes->keeps_journals) {
		upkeep_resolve_sites(upkeep);
		upkeep_flush(upkeep);
	}
	upkeep_end(upkeep);
}

static void end(const struct processes *processes, struct upkeep *upkeep, const int *status)
{
	upkeep_note_ending(upkeep, status);
	complete(processes, upkeep);
}

/* A link is made once the header is whole, so what it leads to is not just being made. */
static bool is_link(const char *path)
{
	struct stat status;

	return !lstat(path, &status) && (S_ISLNK(status.st_mode) || status.st_nlink > 1);
}

/* A process whose journal cannot be opened counts as one that has ended. */
static bool begin(struct upkeep *upkeep, const char *path)
{
	if (upkeep_begin(upkeep, path))
		return true;
	*upkeep = (struct upkeep){ .path = is_link(path) ? strdup(path) : NULL,
				   .file = -1,
				   .pidfd = -1 };
	return upkeep->path;
}

static void add(const char *path, void *context)
{
	struct processes *processes = context;

	if (json_object_object_get_ex(processes->known, path, NULL))
		return;
	struct upkeep *all = reallocarray(processes->all, processes->count + 1, sizeof(*all));

	processes->all = all ?: processes->all;
	if (!all || !begin(&all[processes->count], path))
		return;
	json_object_object_add(processes->known, path, NULL);
	struct upkeep *added = &all[processes->count++];

	/* Two journals of one process: it has called exec. */
	for (struct upkeep *other = all; added->pid && other < added; other++)
		if (other->pid == added->pid)
			end(processes, other->began < added->began ? other : added, NULL);
}

bool processes_attend(struct processes *processes)
{
	bool any_ended = false;
	int status;

	processes->known = processes->known ?: json_object_new_object();
	if (processes->known)
		observation_visit_journals(processes->observation, add, processes);
	for (size_t i = 0; i < processes->count; i++) {
		struct upkeep *upkeep = &processes->all[i];

		if (upkeep->pid == processes->command || !upkeep_process_has_ended(upkeep))
			continue;
		end(processes, upkeep,
		    exit_status_of(upkeep->pid, upkeep->pidfd, &status) ? &status : NULL);
		any_ended = true;
	}
	processes_apply(processes, upkeep_scan);
	return any_ended;
}

void processes_end_command(struct processes *processes, int status)
{
	processes_attend(processes);
	for (size_t i = 0; processes->command && i < processes->count; i++)
		if (processes->all[i].pid == processes->command)
			end(processes, &processes->all[i], &status);
}

void processes_apply(struct processes *processes, void (*action)(struct upkeep *upkeep))
{
	for (size_t i = 0; i < processes->count; i++)
		if (processes->all[i].file >= 0)
			action(&processes->all[i]);
}

void processes_forget_oldest(struct processes *processes)
{
	size_t ended = 0;
	size_t kept = 0;

	for (size_t i = 0; i < processes->count; i++)
		ended += processes->all[i].file < 0;
	for (size_t i = 0; i < processes->count; i++) {
		struct upkeep *upkeep = &processes->all[i];

		if (upkeep->file >= 0 || ended <= MAX_ENDED) {
			processes->all[kept++] = *upkeep;
			continue;
		}
		/* Of a journal that is kept, this is only the link. */
		unlink(upkeep->path);
		json_object_object_del(processes->known, upkeep->path);
		free(upkeep->path);
		ended--;
	}
	processes->count = kept;
}

void processes_close(struct processes *processes)
{
	for (size_t i = 0; i < processes->count; i++) {
		if (processes->all[i].file >= 0)
			complete(processes, &processes->all[i]);
		free(processes->all[i].path);
	}
	free(processes->all);
	json_object_put(processes->known);
}

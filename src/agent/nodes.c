#include "agent/nodes.h"

#include <errno.h>
#include <string.h>

#include "adapter/fabric.h"
#include "adapter/profile.h"
#include "agent/sysfs.h"
#include "wire/link_type.h"

static uint32_t holders[MAX_NODES];
static uint32_t users;
static void (*on_vacated)(void);

void nodes_start(void (*vacated)(void))
{
	memset(holders, 0, sizeof(holders));
	users = 0;
	on_vacated = vacated;
}

static int check(const struct adapters *adapters, struct reason *reason)
{
	if (!adapters->count || adapters->count > SETTINGS_MAX_NODES ||
	    adapters->link >= LINK_TYPES || adapters->profile >= CARDS)
		return reason_set(reason, -EINVAL, "the list of adapters makes no sense");
	for (size_t i = 0; i < adapters->count; i++) {
		unsigned int number = adapters->nodes[i];

		if (number == 0 || number >= MAX_NODES)
			return reason_set(reason, -EINVAL, "there is no node %u: they are 1 to %d",
					  number, MAX_NODES - 1);
		if (holders[number] && fabric->nodes[number].link != adapters->link)
			return reason_set(reason, -EBUSY,
					  "node %u of this fabric is in use with --link %s, so it "
					  "cannot be %s; choose another --node or --fabric",
					  number, link_type_name(fabric->nodes[number].link),
					  link_type_name(adapters->link));
		if (holders[number] && fabric->nodes[number].profile != adapters->profile)
			return reason_set(reason, -EBUSY,
					  "node %u of this fabric is in use with --profile %s, so "
					  "it cannot be %s; choose another --node or --fabric",
					  number, card_name(fabric->nodes[number].profile),
					  card_name(adapters->profile));
	}
	return settings_check_profile(adapters, reason);
}

int nodes_hold(const struct adapters *adapters, struct reason *reason)
{
	int error = check(adapters, reason);

	if (error)
		return error;
	for (size_t i = 0; i < adapters->count; i++) {
		unsigned int number = adapters->nodes[i];
		struct node *node = &fabric->nodes[number];

		if (!load_relaxed(&node->present) || node->link != adapters->link ||
		    node->profile != adapters->profile ||
		    (load_relaxed(&node->removed) && !holders[number])) {
			node_init(node, number, adapters->link);
			profile_apply(node, adapters->profile);
		}
		holders[number]++;
	}
	users++;
	return 0;
}

void nodes_release(const struct adapters *adapters)
{
	for (size_t i = 0; i < adapters->count; i++)
		holders[adapters->nodes[i]]--;
	if (--users == 0)
		on_vacated();
}

bool nodes_have_users(void)
{
	return users > 0;
}

bool nodes_include(const struct adapters *adapters, uint32_t node)
{
	return node < MAX_NODES && memchr(adapters->nodes, (int)node, adapters->count);
}

void nodes_forget(void)
{
	sysfs_forget();
	for (size_t number = 1; number < MAX_NODES; number++)
		if (load_relaxed(&fabric->nodes[number].present))
			atomic_store(&fabric->nodes[number].present, false);
}

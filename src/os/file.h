/* Telling files apart, whatever their names. */
#pragma once

#include <sys/stat.h>

#include "os/base.h"

static inline bool is_same_file(const struct stat *one, const struct stat *other)
{
	return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

static inline bool is_open_as(const struct stat *status, int descriptor)
{
	struct stat other;

	return !fstat(descriptor, &other) && is_same_file(&other, status);
}

/*
 * exec/ hides the functions of libc that start a program, so that the program stays in the run
 * whatever environment it is given. Each preloaded library has a copy of it, which looks after that
 * library alone, and defines what is declared here.
 */
#pragma once

#include "os/base.h"

struct preload {
	/* The library's file name. */
	const char *name;
	/* As for heritage_keep(). */
	const char *const *variables;
};

extern const struct preload preload;

/* Tells the run of that environment about a program that is starting. Safe after vfork(). */
void preload_announce(char *const *environment, const char *path);

/* A hash for choices that must follow from a seed. */
#pragma once

#include "os/base.h"

/* Adds one value to a hash, with the constants of the SplitMix64 generator. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
	hash += (value + 1) * 0x9e3779b97f4a7c15ULL;
	hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9ULL;
	hash = (hash ^ hash >> 27) * 0x94d049bb133111ebULL;
	return hash ^ hash >> 31;
}

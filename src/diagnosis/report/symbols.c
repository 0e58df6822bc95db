#include "diagnosis/report/symbols.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Or libiberty declares a basename() of its own. */
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include "diagnosis/report/debug_file.h"
#include "os/hash.h"

enum {
	MAX_DEPTH = 128,
	MAX_FUNCTION = 120,
	RECENT_FILES = 4,
};

struct place {
	/* What `file` is relative to, unless it is absolute. */
	const char *folder;
	const char *file;
	const char *function;
	int line;
};

/* The function around an address, then each that was inlined there. */
struct scopes {
	Dwarf_Die functions[MAX_DEPTH];
	int count;
};

static const char *symbol_at(Elf *elf, uint64_t address)
{
	for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		GElf_Sym symbol;

		if (!gelf_getshdr(section, &header) ||
		    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
			continue;
		Elf_Data *data = elf_getdata(section, NULL);

		for (int i = 0; gelf_getsym(data, i, &symbol); i++)
			if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC &&
			    address - symbol.st_value < symbol.st_size)
				return elf_strptr(elf, header.sh_link, symbol.st_name);
	}
	return NULL;
}

/* dwarf_getscopes() misses what lies in a namespace, as all of Rust does. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH bounds it. */
static bool find_scopes(struct scopes *scopes, Dwarf_Die *parent, Dwarf_Addr address, int depth)
{
	Dwarf_Die entry;

	if (depth == MAX_DEPTH || dwarf_child(parent, &entry))
		return false;
	do {
		int tag = dwarf_tag(&entry);
		bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
		bool holds = (is_function || tag == DW_TAG_lexical_block) &&
			     dwarf_haspc(&entry, address) > 0;

		if (holds && is_function)
			scopes->functions[scopes->count++] = entry;
		/* A lambda lies within a function that does not hold its code. */
		if (((holds || !scopes->count) &&
		     find_scopes(scopes, &entry, address, depth + 1)) ||
		    holds)
			return true;
	} while (!dwarf_siblingof(&entry, &entry));
	return false;
}

static Dwarf_Word attribute_number(Dwarf_Die *entry, unsigned int name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value = 0;

	dwarf_formudata(dwarf_attr(entry, name, &attribute), &value);
	return value;
}

static void move_to_caller(struct place *place, Dwarf_Die *unit, Dwarf_Die *inlined)
{
	Dwarf_Files *files;

	if (dwarf_getsrcfiles(unit, &files, NULL))
		return;
	place->file = dwarf_filesrc(files, attribute_number(inlined, DW_AT_call_file), NULL, NULL);
	place->line = (int)attribute_number(inlined, DW_AT_call_line);
}

/* rdma-core's headers inline many verbs, and C++'s each free. The user's line is outside. */
static bool is_in_library_header(const struct place *place)
{
	return place->file &&
	       (strstr(place->file, "/infiniband/verbs.h") ||
		strstr(place->file, "/rdma/rdma_verbs.h") || strstr(place->file, "/include/c++/"));
}

static bool is_mangled(const char *name)
{
	return name && (!strncmp(name, "_Z", 2) || !strncmp(name, "_R", 2));
}

static void find_function(struct place *place, Dwarf_Die *unit, Dwarf_Addr address)
{
	struct scopes scopes = { .count = 0 };
	Dwarf_Attribute attribute;
	Dwarf_Die split = { 0 };
	uint8_t type = 0;

	/* With -gsplit-dwarf the unit keeps its lines, and the functions are in another file. */
	dwarf_cu_info(unit->cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
	find_scopes(&scopes, type == DW_UT_skeleton && split.addr ? &split : unit, address, 0);
	if (!scopes.count)
		return;
	int at = scopes.count - 1;

	while (at && is_in_library_header(place))
		move_to_caller(place, unit, &scopes.functions[at--]);
	Dwarf_Die *function = &scopes.functions[at];
	const char *linked =
		dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));

	/* Only a mangled name has the class and the namespace. */
	if (is_mangled(linked))
		place->function = linked;
	else if (at || !is_mangled(place->function))
		place->function = dwarf_diename(function) ?: place->function;
}

/* It asks each unit, because clang writes no table of their ranges. */
static void find_source(struct place *place, Dwarf *dwarf, Dwarf_Addr address)
{
	Dwarf_CU *next = NULL;
	Dwarf_Die unit;

	while (!dwarf_get_units(dwarf, next, &next, NULL, NULL, &unit, NULL)) {
		if (dwarf_haspc(&unit, address) <= 0)
			continue;
		Dwarf_Line *line = dwarf_getsrc_die(&unit, address);
		Dwarf_Attribute attribute;

		place->folder = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute));
		if (line && !dwarf_lineno(line, &place->line))
			place->file = dwarf_linesrc(line, NULL, NULL);
		find_function(place, &unit, address);
		return;
	}
}

static void name_function(struct phrase *words, const char *name)
{
	char *demangled = is_mangled(name) ? cplus_demangle(name, DMGL_AUTO) : NULL;

	name = demangled ?: name;
	*words = phrase("%.*s%s", MAX_FUNCTION, name, strlen(name) > MAX_FUNCTION ? "..." : "");
	free(demangled);
}

static Dwarf *open_dwarf(const struct debug_file *file)
{
	return file->elf ? dwarf_begin_elf(file->elf, DWARF_C_READ, NULL) : NULL;
}

void symbols_open(struct symbols *symbols, const char *path, const struct file_id *id)
{
	symbols->binary = debug_file_open(path, id);
	symbols->separate = debug_file_open_separate(path, id, symbols->binary.elf);
	symbols->dwarf = open_dwarf(&symbols->separate) ?: open_dwarf(&symbols->binary);
}

/* "/work/build/../src/a.c" is not in build/. By the text alone: the folders may be elsewhere. */
static void drop_detours(char *path)
{
	for (char *up; (up = strstr(path, "/../"));) {
		char *before = memrchr(path, '/', up - path);

		if (!before)
			return;
		memmove(before, up + strlen("/.."), strlen(up + strlen("/..")) + 1);
	}
}

struct source_line symbols_locate(const struct symbols *symbols, uint64_t address)
{
	struct place place = { .function = symbol_at(symbols->separate.elf, address)
						   ?: symbol_at(symbols->binary.elf, address) };
	struct source_line source = { 0 };

	if (symbols->dwarf)
		find_source(&place, symbols->dwarf, address);
	if (place.file && place.line) {
		if (place.folder && *place.file != '/')
			APPEND(source.path, "%s/", place.folder);
		APPEND(source.path, "%s", place.file);
		drop_detours(source.path);
		source.line = place.line;
	}
	if (place.function)
		name_function(&source.function, place.function);
	return source;
}

void symbols_close(struct symbols *symbols)
{
	dwarf_end(symbols->dwarf);
	debug_file_close(&symbols->separate);
	debug_file_close(&symbols->binary);
}

struct recent {
	char *path;
	struct file_id id;
	struct symbols symbols;
	uint64_t stamp;
};

static uint64_t stamp_of_file(const struct debug_file *file, uint64_t stamp)
{
	struct stat status;

	if (!file->elf || fstat(file->fd, &status))
		return stamp;
	return hash_mix(hash_mix(hash_mix(stamp, status.st_size), status.st_ctim.tv_sec),
			status.st_ctim.tv_nsec);
}

/* The files are mapped, so one that has been written over must not be read again. */
static uint64_t stamp_of(const struct symbols *symbols)
{
	return stamp_of_file(&symbols->separate, stamp_of_file(&symbols->binary, 0));
}

static bool is_usable(const struct recent *recent, const char *path, const struct file_id *id)
{
	return recent->path && !strcmp(recent->path, path) && file_id_equal(&recent->id, id) &&
	       recent->symbols.binary.elf && recent->stamp == stamp_of(&recent->symbols);
}

struct source_line symbols_look_up(const char *path, const struct file_id *id, uint64_t address)
{
	static struct recent recents[RECENT_FILES];
	static size_t opened;

	for (size_t i = 0; i < RECENT_FILES; i++)
		if (is_usable(&recents[i], path, id))
			return symbols_locate(&recents[i].symbols, address);
	struct recent *recent = &recents[opened++ % RECENT_FILES];

	if (opened > RECENT_FILES)
		symbols_close(&recent->symbols);
	free(recent->path);
	*recent = (struct recent){ .path = strdup(path), .id = *id };
	symbols_open(&recent->symbols, path, id);
	recent->stamp = stamp_of(&recent->symbols);
	return symbols_locate(&recent->symbols, address);
}

struct phrase symbols_word(const struct source_line *source, const char *path, uint64_t address)
{
	struct phrase words = source->line ? phrase("%s:%d", basename(source->path), source->line)
					   : phrase("%s+0x%" PRIx64, basename(path), address);

	if (source->function.text[0])
		APPEND(words.text, " (%s)", source->function.text);
	return words;
}

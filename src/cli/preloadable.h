/* Telling beforehand that the loader will not put our library into a program. */
#pragma once

/* Looks `command` up as execvp() does. Returns why it will see no adapter, or NULL. */
const char *preload_obstacle(const char *command);

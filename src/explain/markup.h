/* Text inside HTML and SVG. */
#pragma once

#include <stdio.h>

/* Any bytes, as the text of an element or of a quoted attribute. */
void markup_escape(FILE *stream, const char *text);

/* The escaped text, between markup that is written as it is. */
void markup_wrap(FILE *stream, const char *before, const char *text, const char *after);

/* What a report needs to know of a set of inputs. */
#pragma once

#include <xjit.h>

/* Whether xj_inputs_bind draws any of the program's inputs at random. */
bool inputs_are_drawn(const xj_inputs *inputs, const xj_program *program);

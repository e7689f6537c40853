/* All of a library that is the same for every model. It is compiled once, and elf.py then renames its symbols: MODEL
 * becomes the model's name. Those that go on with two underscores are private.
 *
 * The macros in capitals that it does not define come from linking.py, which takes them from the JIT's constants. */

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tables.h"

#include "api.h"
#include "gpu.h"
#include "predict.h"
#include "training.h"

static const Tables *const tables = &MODEL__tables;
static const graphc_model *const model = &MODEL__tables.model;

/* Each part uses those before it. */
#include "arithmetic.c"
#include "errors.c"
#include "system.c"
#include "weights.c"
#include "formulas.c"
#include "tensors.c"
#include "engine.h"
#ifdef WITH_CUDA
#include "cuda.c"
#else
#include "sharing.c"
#include "cpu.c"
#endif
#include "contexts.c"
#include "running.c"
#ifdef WITH_CUDA
#include "gpu_calls.c"
#endif
#ifdef WITH_TRAINING
#include "training.c"
#endif
#ifdef WITH_MXPRED
#include "params.c"
#include "predict.c"
#endif

/* A native method of the JDK, which the server calls for each request. */
#include "kinds.h"

long JVM_MaxMemory(void);

static long max_memory(void *environment, void *runtime) {
    return JVM_MaxMemory();
}

PATCH("Java_java_lang_Runtime_maxMemory", max_memory, long, (void *environment, void *runtime),
      (environment, runtime));

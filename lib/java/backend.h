/* The back end for Java methods and classes, which an agent inside HotSpot changes. */
#pragma once

#include "commit/backend.h"

extern const hp_backend hp_java_backend;

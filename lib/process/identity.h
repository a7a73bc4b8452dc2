/* The former names of process/credentials.h. */
#pragma once

#include "process/credentials.h"

typedef hp_credentials hp_identity;
#define hp_identity_of hp_credentials_of

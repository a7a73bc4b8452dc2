/* Debug files from the servers in DEBUGINFOD_URLS. The client fetches them, as the user and into
 * the user's cache, so that the daemon never touches the network. */
#pragma once

#include "client/ctl/connection.h"

/* Asks the daemon, without changing anything, which files it lacks, and adds those that a server
 * has to the command's debug files. */
void debuginfod_gather(connection *link, command *request);

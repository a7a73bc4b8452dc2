/* Listings for people who are looking for a site. */
#pragma once

#include "patch/plan/survey.h"

#define hp_list_symbols hp_survey_symbols
#define hp_list_function_sites hp_survey_function
#define hp_list_referring_sites hp_survey_references

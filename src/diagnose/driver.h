/* driver.h: diagnoses one rank: builds the rules' context, runs the rules, the resolver and the classifier.
 */
#pragma once

#include "diagnose/classifier_findings.h"
#include "diagnose/rank_costs.h"

/* Fills empty `findings`, and `costs`; both borrow text from the profile.
 * `launcher_log` may be NULL. With NULL `predictions` the classifier is not run. False if out of memory. */
HS_MUST_USE bool hs_diagnose_rank(const hs_analysis *a, const hs_launcher_log *launcher_log,
                                  hs_predictions *predictions, hs_findings *findings, hs_rank_costs *costs);

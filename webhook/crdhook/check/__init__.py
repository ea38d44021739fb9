"""The search for objects on which an app goes wrong: the engine of `crdhook check`. Start at `findings`.

    generate, texts   valid objects and strings for a schema
    search            makes `cases` on a `round_trip`, has each judged, and shrinks those that break a law
    judge, edits_win  the five laws, for one case
    scopes            verifying and suggesting the `reads` of a `function`
    hooks, hook_runs  the search for checks and mutators; one run
    versions          what the CRD and the steps show without any object
    releases          for `crdhook diff`: where two releases differ

Throughout, the *source* is the version that the object starts in, and the *target* is the one that it visits.
"""

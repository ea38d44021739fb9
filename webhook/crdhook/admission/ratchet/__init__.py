"""Ratcheting: an update passes a check that the stored object broke in the same way. Start at `compare.run_check`.

A new check demands `replicas <= 10`, and a stored object has 50. Adding a label must work, and going to 60 must not.
The message may be the same for both, so messages are not compared. The check is run again on the new object and on the
stored one, and a violation is excused if the check had read the same values when it made it.

    complaint     a problem that is no warning, or an exception                       traces
    trace         one run of a check, with all that it read                           traces
    moment        a point in a run: the number of reads so far                        reads
    fault         a complaint, with its trace and its moment                          traces
    stand-in      what the check gets in place of the object, to record its reads     stand_ins
    paired fault  a fault of the update that the stored object has too                pairing
    masked fault  one that the check never reaches, because it stops at another       masked

All of this runs only after a check has found a violation.
"""

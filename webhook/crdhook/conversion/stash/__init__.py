"""What a version cannot express: saved on the way out, and restored on the way back.

    format, annotation     the stored text, and where in an object it lives
    save                   finds what a step would lose, by converting back and comparing
    locate, list_identity  where an entry belongs after its lists were edited
    earlier_tables         the same, for lists as releases 0.1.0 and 0.2.0 described them
    restore, trials        puts entries back, unless that would undo a client's edit
    provenance             tells a client's edit from a change of the app

Three forms of one object recur. The *original* is in the entries' version. *Returned* is the original after the rules
have taken it to the other version and back. *With defaults* is the same, had the API server defaulted it over there:
fingerprints are taken of that, so that defaulting does not look like an edit.
"""
